"""Why an image scores as it does for a class: a map for each mapper's term."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier.model import Model
from fewshot.encoders.encoder import Encoder
from fewshot.errors import InputError
from fewshot.explain.attribution import Targets, attribute
from fewshot.explain.reasons import check_gradients, reasons
from fewshot.explain.techniques import check_technique
from fewshot.matching.matcher import Matcher
from fewshot.matching.names import DEFAULT_METRIC, SET_METRICS
from fewshot.matching.terms import Match, Terms, unit
from fewshot.photos.decoding import preview
from fewshot.photos.sources import Photo, Source, as_photo, as_photos
from fewshot.progress import Progress

MAP_SIDE = 448  # at most, for the longer side of a map


@dataclass(frozen=True)
class Explanation:
    """Maps are [mappers, size, size] over the square that the network sees; `fit_to` gives the photo's shape."""

    match: Match
    maps: Tensor
    examples: list[int]  # for each term, the example whose mapper is closest to the image's
    example_photos: list[Photo]  # those examples as the classifier read them: cut to an object, if a name picked one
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
    return attribute(encoder, encoder.pixels(image), Targets.of_terms(paired), technique, signed, progress)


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
    check_gradients(model)
    if len(photos) != len(model.examples_):
        raise InputError(f"The classifier was fitted on {len(model.examples_)} examples, not {len(photos)}.")
    photos = model.as_read(photos)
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
    return Explanation(match, maps, closest.tolist(), [photos[example] for example in closest], example_maps)


def contrast(
    model: Model,
    image: Source,
    label: Any,
    rival: Any,
    technique: str | None = None,
    progress: Progress | None = None,
) -> Tensor:
    """Why `label` and not `rival`: [size, size], above zero where the image speaks for `label`. See `reasons`."""
    return reasons(model, image, label, rival, technique, progress).lead_map


@torch.inference_mode(False)
def name_map(model: Model, image: Source, label: Any) -> Tensor:
    """What makes a class's name fit the image better than the task's other names do: [size, size], never negative."""
    encoder, name = model.method_.encoder, model.name_vector(label)
    others = torch.stack([model.name_vector(one) for one in model.classes_.tolist()]).mean(0)
    target = Targets(lambda sets: encoder.network.meaning(sets[:, :1].float().cpu()) @ (name - others), [[0]])
    return attribute(encoder, encoder.pixels(image), target, encoder.network.technique)[0]


def _check_metric(metric: str) -> None:
    if metric not in SET_METRICS:
        raise InputError(f"Saliency explains the terms of {', '.join(SET_METRICS)}, not of {metric!r}.")
