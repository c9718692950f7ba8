"""Tiny data sets and runs, for the tests of training and jobs."""

import time

import numpy as np
import torch
from PIL import Image

from fewshot.encoders.checkpoint import Checkpoint
from fewshot.jobs.folder import Job
from fewshot.training.record import RunFolder
from fewshot.training.run import train
from fewshot.training.settings import RunSettings, checked

# The cheapest network with several mappers in a block.
TINY = {"encoder": "setfeat4-64", "layout": (0, 0, 1, 2), "batch": 8, "devices": ("cpu",)}


def write_classes(folder, classes, images=4, first=0, side=32):
    """Each class is a pattern of its own under noise, so that there is something to learn."""
    for label in range(first, first + classes):
        rng = np.random.default_rng(label)
        pattern = rng.integers(64, 192, (4, 4, 3)).repeat(side // 4, 0).repeat(side // 4, 1)
        (folder / f"class {label}").mkdir(parents=True)
        for index in range(images):
            pixels = (pattern + rng.normal(0, 30, pattern.shape) + rng.normal(0, 25, 3)).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"class {label}" / f"{index}.png")
    return folder


def write_parts(folder, images=4):
    write_classes(folder / "train", 6, images)
    write_classes(folder / "val", 2, images, first=100)
    return folder


def run_here(folder, data, **choices):
    """Train in this process. Returns the metrics and the checkpoint."""
    run = RunFolder(folder)
    run.save_settings(checked(RunSettings(str(data), str(folder / "out.safetensors"), **choices)))
    return train(run), Checkpoint.load(run.result)


def same_weights(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def wait_for(job, condition, seconds=120):
    """The job as it is once `condition(job)` holds."""
    deadline = time.monotonic() + seconds
    while not condition(job := Job.read(job.folder.path)):
        assert time.monotonic() < deadline, f"{job.state}: {job.summary()}\n{job.folder.read_log()[0]}"
        time.sleep(0.05)
    return job


def ended(job):
    return wait_for(job, lambda now: not now.status.is_active)


def processes_of(job):
    """The job's supervisor and trainer, found by its folder, which only this test has."""
    import psutil

    mine = [one for one in psutil.process_iter(["cmdline"]) if str(job.folder.path) in (one.info["cmdline"] or ())]
    return {one.info["cmdline"][2].rpartition(".")[2]: one for one in mine}
