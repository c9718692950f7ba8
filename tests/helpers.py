"""Sample photos, the command line and a running app, for tests."""

import io
import os
import subprocess
import sys

import numpy as np
from PIL import Image

from benchmarks.browser import ROOT as ROOT
from benchmarks.browser import Server as Server
from benchmarks.browser import choose as choose
from benchmarks.browser import settle as settle
from benchmarks.browser import upload as upload
from fewshot.tasks import SAMPLES_FOLDER

THINGS = SAMPLES_FOLDER / "things"
EXAMPLES = sorted(THINGS.glob("examples/*/*.jpg"))
QUERIES = sorted(THINGS.glob("queries/*/*.jpg"))


def labels_of(paths):
    return [path.parent.name for path in paths]


def noise(seed, size=(40, 30)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8))


def saved(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def run_cli(*arguments, **variables):
    command = [sys.executable, "-m", "fewshot", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | variables)
