"""Which images each step sees. All randomness follows from the seed and the step, so resuming needs only those."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fewshot.training.recipes import Stage


def step_seed(*place: int) -> int:
    return int(np.random.SeedSequence(place).generate_state(1)[0])


def draws(labels: Tensor, stage: Stage, seed: int, steps: range, rank: int = 0, world: int = 1) -> Iterator[Tensor]:
    """Each step's image indices for one of `world` processes. Every draw of a stage has the same length."""
    return (_episodes if stage.per_class else _shuffled)(labels.numpy(), stage, seed, steps, rank, world)


def batch_size(labels: Tensor, stage: Stage, world: int = 1) -> int:
    """The images that one process sees in a step."""
    return len(next(draws(labels, stage, 0, range(1), 0, world)))


def _shuffled(labels: np.ndarray, stage: Stage, seed: int, steps: range, rank: int, world: int) -> Iterator[Tensor]:
    """The processes share a batch. An epoch's last one is filled up from its start."""
    per_epoch, share = math.ceil(len(labels) / stage.batch), max(min(stage.batch, len(labels)) // world, 2)
    order = None
    for step in steps:
        epoch, place = divmod(step, per_epoch)
        if order is None or place == 0:
            order = np.random.default_rng([seed, epoch]).permutation(len(labels))
        yield torch.from_numpy(order.take(np.arange(share) + place * stage.batch + rank * share, mode="wrap"))


def _episodes(labels: np.ndarray, stage: Stage, seed: int, steps: range, rank: int, world: int) -> Iterator[Tensor]:
    """[classes × per_class], class by class, for each process its own. A small class repeats its images."""
    members = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
    way = min(stage.batch // stage.per_class, len(members))
    for step in steps:
        rng = np.random.default_rng([seed, step, rank])
        chosen = [members[label] for label in rng.choice(len(members), way, replace=False)]
        yield torch.from_numpy(np.concatenate([np.resize(rng.permutation(one), stage.per_class) for one in chosen]))
