"""Why an image scores as it does for a class: a map for each mapper's term."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier.model import Model
from fewshot.classifier.scorer import Features
from fewshot.encoders.encoder import Encoder
from fewshot.errors import InputError
from fewshot.explain.attribution import attribute
from fewshot.explain.techniques import SIGNED, check_technique
from fewshot.matching.matcher import Matcher
from fewshot.matching.names import DEFAULT_METRIC, SET_METRICS
from fewshot.matching.terms import Match, Terms, unit
from fewshot.photos.decoding import preview
from fewshot.photos.sources import Source, as_photo, as_photos, crop
from fewshot.progress import Progress
from fewshot.simplex.naming import name_cosines

MAP_SIDE = 448  # at most, for the longer side of a map


@dataclass(frozen=True)
class Explanation:
    """Maps are [mappers, size, size] over the square that the network sees; `fit_to` gives the photo's shape."""

    match: Match
    maps: Tensor
    examples: list[int]  # for each term, the example whose mapper is closest to the image's
    example_maps: Tensor  # over that example, the same pair of mappers seen from the other side

    @property
    def combined(self) -> Tensor:
        return self.match.combine(self.maps)


def term_maps(
    encoder: Encoder,
    image: Source,
    paired: Terms,
    technique: str | None = None,
    signed: bool = False,
    progress: Progress | None = None,
) -> Tensor:
    technique = technique or encoder.network.technique
    check_technique(technique)
    return attribute(encoder, encoder.pixels(image), paired, technique, signed, progress)


def fit_to(maps: Tensor, size: Sequence[int]) -> Tensor:
    """[maps, side, side] stretched to an image's (width, height)."""
    return F.interpolate(maps[None], (size[1], size[0]), mode="bilinear", antialias=True)[0]


@torch.inference_mode(False)
def mapper_saliency(
    encoder: Encoder,
    image: Source,
    reference: Source | Iterable[Source],
    *,
    metric: str = DEFAULT_METRIC,
    technique: str | None = None,
    progress: Progress | None = None,
) -> Tensor:
    """Where each mapper's match with `reference`, one image or a class's examples, comes from.

    [mappers, height, width], never negative, in the image's own shape with a longer side of at most MAP_SIDE.
    """
    _check_metric(metric)
    photo, examples = as_photo(image), as_photos(reference)
    if not examples:
        raise InputError("The reference needs at least one image.")
    matcher = Matcher(encoder.encode(examples).mean(0, keepdim=True), encoder.rule)
    match = Match.find(matcher, encoder.encode([photo])[0], 0, metric)
    return fit_to(term_maps(encoder, photo, match.terms, technique, progress=progress), preview(photo, MAP_SIDE).size)


@torch.inference_mode(False)
def explain(
    model: Model,
    image: Source,
    label: Any,
    examples: Iterable[Source],
    technique: str | None = None,
    progress: Progress | None = None,
) -> Explanation:
    """`examples` are the images that the classifier was fitted on, in the same order."""
    photos = as_photos(examples)
    _check_gradients(model)
    if len(photos) != len(model.examples_):
        raise InputError(f"The classifier was fitted on {len(model.examples_)} examples, not {len(photos)}.")
    photos = [crop(photo, box) if box else photo for photo, box in zip(photos, model.picked_boxes_, strict=True)]
    encoder, match = model.method_.encoder, model.match(image, label)
    matcher, joined, done = model.matcher_, match.terms.joined, iter(range(1, 2 * encoder.mappers + 1))
    tick = (lambda *_: progress(next(done), 2 * encoder.mappers)) if progress else None
    maps = term_maps(encoder, image, match.terms, technique, progress=tick)

    own = unit(matcher.place(model.method_.describe([image]))[0], joined)
    members = (model.targets_ == model.classes_.tolist().index(label)).nonzero()[:, 0]
    closest = members[Terms(matcher, match.partners, own, joined)(model.examples_[members]).argmax(0)]
    example_maps = torch.empty_like(maps)
    for example in closest.unique():
        rows = closest == example
        mirrored = Terms(matcher, match.partners[rows], own[rows], joined)
        example_maps[rows] = term_maps(encoder, photos[example], mirrored, technique, progress=tick)
    return Explanation(match, maps, closest.tolist(), example_maps)


@torch.inference_mode(False)
def contrast(
    model: Model,
    image: Source,
    label: Any,
    rival: Any,
    technique: str | None = None,
    progress: Progress | None = None,
) -> Tensor:
    """Why `label` and not `rival`: [size, size], above zero where the image speaks for `label`.

    A technique that can't tell for from against gives way to the encoder's default.
    """
    _check_gradients(model)
    first, second = (model.match(image, one) for one in (label, rival))
    directions = first.shares[:, None] * first.terms.directions - second.shares[:, None] * second.terms.directions
    lead = Terms(model.matcher_, first.terms.mappers, directions, first.terms.joined)
    return term_maps(
        model.method_.encoder, image, lead, technique if technique in SIGNED else None, True, progress
    ).sum(0)


def name_map(model: Model, image: Source, label: Any) -> Tensor:
    """Where a class's name fits better than in most of the photo: [side, side], never negative."""
    cosines = name_cosines(model.method_.encoder, image, model.name_vector(label))
    return F.avg_pool2d((cosines - cosines.median()).relu()[None], 3, 1, 1, count_include_pad=False)[0]


def evidence(model: Model, image: Source, label: Any, rival: Any) -> dict[str, float]:
    """The lead of `label` over `rival` in the answer's logits, by where it came from."""
    scorer, first, second = model.class_scorer_, model.index_of(label), model.index_of(rival)
    sets = model.method_.describe([image])
    parts = scorer.parts(Features(model.method_.summarise(sets), scorer.matched(sets), sets[:, :0, 0]))
    found = {"the examples": parts.examples, "the names": parts.names, "the other photos": parts.pile}
    leads = {source: float(logits[0, first] - logits[0, second]) for source, logits in found.items()}
    if model.good_ in (label, rival):
        logits = model.logits([image])[0]
        leads["the patch distance"] = float(logits[first] - logits[second]) - sum(leads.values())
    return leads


def _check_gradients(model: Model) -> None:
    if model.matcher_.prototypes.is_inference():
        raise InputError("A classifier that was fitted under torch.inference_mode can't be explained.")


def _check_metric(metric: str) -> None:
    if metric not in SET_METRICS:
        raise InputError(f"Saliency explains the terms of {', '.join(SET_METRICS)}, not of {metric!r}.")


def difference_map(model: Model, image: Source) -> Tensor | None:
    """For a task with a good class: how unlike its examples each place is, [side, side]. 0 is as far as the worst
    places of a good photo usually are, and 1 twice that. None for an encoder that has no patches.
    """
    if model.good_ is None:
        raise InputError("A map of differences is for a task of one class, or one with a good class.")
    fault_map = model.answer(image).fault_map
    return None if fault_map is None else torch.from_numpy(fault_map)
