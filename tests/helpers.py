"""Sample photos, the command line and a running app, for tests."""

import csv
import io
import os
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw

from benchmarks.browser import ROOT as ROOT
from benchmarks.browser import Server as Server
from benchmarks.browser import choose as choose
from benchmarks.browser import settle as settle
from benchmarks.browser import upload as upload
from fewshot.encoders.method import Method
from fewshot.matching.metrics import PAPER_RULE
from fewshot.tasks.samples import SAMPLES_FOLDER

THINGS = SAMPLES_FOLDER / "things"
EXAMPLES = sorted(THINGS.glob("examples/*/*.jpg"))
QUERIES = sorted(THINGS.glob("queries/*/*.jpg"))


def labels_of(paths):
    return [path.parent.name for path in paths]


def noise(seed, size=(40, 30)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8))


def clusters(seed, counts, spread):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    centres = torch.randn(len(counts), 32, generator=generator)
    return F.normalize(centres[labels] + spread * torch.randn(len(labels), 32, generator=generator), dim=-1), labels


def cloth(seed):
    stripes = 128 + 60 * np.sin(np.arange(224) / 3 + seed) + np.random.default_rng(seed).normal(0, 8, (224, 224))
    return Image.fromarray(stripes.astype(np.uint8))


def stained(seed, place):
    ImageDraw.Draw(image := cloth(10 + seed)).ellipse(place, 0)
    return image


def saved(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def run_cli(*arguments, **variables):
    command = [sys.executable, "-m", "fewshot", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | variables)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def made_up_method(mappers, dim, metric="sum-min", rule=PAPER_RULE, top_m=2):
    """A method for features that no encoder made."""
    card, network = SimpleNamespace(tuning={}), SimpleNamespace(reads_text=False)
    encoder = SimpleNamespace(
        rule=rule, mappers=mappers, dim=dim, mapper_names=list(map(str, range(mappers))), card=card, network=network
    )
    return Method(encoder, metric, top_m)


def rows_of(text):
    return list(csv.DictReader(text.removeprefix("\ufeff").splitlines()))
