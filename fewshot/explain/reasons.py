"""Why a photo got its answer: the parts of the classifier's own score, and where in the photo each comes from."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fewshot.classifier.model import Model
from fewshot.classifier.scorer import Features
from fewshot.errors import InputError
from fewshot.explain.attribution import Readout, Targets, attribute
from fewshot.explain.techniques import SIGNED, check_technique
from fewshot.learner.lesson import centred
from fewshot.matching.names import SET_METRICS
from fewshot.photos.sources import Source
from fewshot.progress import Progress

EXAMPLES, NAMES, PILE, PATCHES = "the examples", "the names", "the other photos", "the patch distance"

_LEARNT = (EXAMPLES, NAMES, PILE)  # in the order of the learner's `Parts`
_NOTHING = 1e-4  # a lead this small is rounding


@dataclass(frozen=True)
class Reasons:
    """Maps are [size, size], over the square that the network sees."""

    why: Tensor  # what raises the class's whole score above the mean of all classes; never negative
    leads: dict[str, float]  # by part, for those that the task has; they add up to the log-odds against the rival
    maps: dict[str, Tensor]  # for each lead but the patch distance, with that lead as its mean
    lead_map: Tensor  # their sum


@dataclass(frozen=True)
class Membership:
    """How like a member of its closest class a photo is. Below `cutoff`, the answer is "none of these"."""

    score: float  # in deviations from a usual member
    cutoff: float
    taught: float  # the part of the score that comes from very similar examples and confirmed strangers
    map: Tensor  # [size, size]: above zero where more of the same would make it a member, and below where less would


def leads(model: Model, image: Source, label: Any, rival: Any) -> dict[str, float]:
    """The log-odds of `label` against `rival` in the answer, by where they came from."""
    return _leads(model, image, label, rival)[0]


def _leads(model: Model, image: Source, label: Any, rival: Any) -> tuple[dict[str, float], float]:
    """Also the factor from the learner's logits to log-odds."""
    pair = [model.index_of(label), model.index_of(rival)]
    features = _features(model, model.method_.describe([image]))
    parts = _difference(torch.stack(model.class_scorer_.parts(features))[:, 0], pair)
    learnt = float(_difference(model.scorer_.read(features).logits[0], pair))
    # Setting the confidence stretches the lead as a whole, so each part keeps its share.
    stretch = learnt / float(parts.sum()) if abs(parts.sum()) > _NOTHING else 1
    found = {name: float(part) * stretch for name, part in zip(_LEARNT, parts, strict=True) if abs(part) > _NOTHING}
    if model.good_ in (label, rival):
        found[PATCHES] = float(_difference(torch.from_numpy(model.logits([image])[0]), pair)) - learnt
    return found, stretch


@torch.inference_mode(False)
def reasons(
    model: Model,
    image: Source,
    label: Any,
    rival: Any,
    technique: str | None = None,
    progress: Progress | None = None,
) -> Reasons:
    """Why the image is of the class `label`, and why that and not `rival`. Either may have only a name.

    A technique that can't tell for from against gives way to the encoder's default.
    """
    check_gradients(model)
    pair = [model.index_of(label), model.index_of(rival)]
    found, stretch = _leads(model, image, label, rival)
    rows = [row for row, name in enumerate(_LEARNT) if name in found]

    def of(sets: Tensor) -> Tensor:
        parts = torch.stack(model.scorer_.parts(_features(model, sets)), 1)  # [images, parts, classes]
        return torch.cat([centred(parts.sum(1))[:, pair[:1]], _difference(parts[:, rows], pair)], 1)

    maps = _signed_maps(model, image, of, 1 + len(rows), technique, progress)
    parts = _completed(maps[1:] * stretch, torch.tensor([found[_LEARNT[row]] for row in rows]))
    return Reasons(maps[0].relu(), found, dict(zip((_LEARNT[row] for row in rows), parts, strict=True)), parts.sum(0))


@torch.inference_mode(False)
def membership(model: Model, image: Source, technique: str | None = None) -> Membership:
    """What decides between the image's closest class and "none of these"."""
    check_gradients(model)
    scorer = model.scorer_
    with torch.enable_grad():
        sets = model.method_.describe([image]).requires_grad_()
        reading = scorer.read(_features(model, sets))
        score = scorer.corrected(reading)[0]
        # The plain gradient, since a stranger lowers a cosine only by adding to the length that it is divided by.
        (direction,) = torch.autograd.grad(score, sets)

    def of(changed: Tensor) -> Tensor:
        return (changed.float().cpu() * direction).sum((1, 2))[:, None]

    (heat,) = _signed_maps(model, image, of, 1, technique, None)
    return Membership(score.item(), scorer.cutoff(model.keep), (score - reading.membership[0]).item(), heat)


def check_gradients(model: Model) -> None:
    """Raises InputError unless maps can be made for this classifier."""
    if model.class_scorer_.learner.space.examples.is_inference():
        raise InputError("A classifier that was fitted under torch.inference_mode can't be explained.")
    if model.encoder_ is None or model.method_.metric not in SET_METRICS:
        raise InputError(f"Maps need an encoder and one of the metrics {', '.join(SET_METRICS)}.")


def _features(model: Model, sets: Tensor) -> Features:
    sets = sets.float().cpu()
    return Features(model.method_.summarise(sets), model.scorer_.matched(sets), sets[:, :0, 0])


def _difference(logits: Tensor, pair: list[int]) -> Tensor:
    return logits[..., pair[0]] - logits[..., pair[1]]


def _completed(maps: Tensor, totals: Tensor) -> Tensor:
    """`maps` [parts, size, size] with `totals` as their means.

    Attribution leaves out what a score has for any photo, such as a class's head start. That counts wherever the
    network reads, so it is shared among the places by the size of their evidence.
    """
    read = maps.abs() + _NOTHING**2
    return maps + (totals - maps.mean((1, 2)))[:, None, None] * read / read.mean((1, 2), keepdim=True)


def _signed_maps(
    model: Model, image: Source, of: Readout, count: int, technique: str | None, progress: Progress | None
) -> Tensor:
    """[count, size, size], for the numbers that `of` makes of all the mappers."""
    encoder = model.method_.encoder
    check_technique(technique := technique or encoder.network.technique)
    technique = technique if technique in SIGNED else encoder.network.technique
    targets = Targets(of, [list(range(encoder.mappers))] * count)
    return attribute(encoder, encoder.pixels(image), targets, technique, True, progress)
