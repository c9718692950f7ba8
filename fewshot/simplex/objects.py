"""From a photo's crops to its one, two or three objects."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image, ImageStat
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.network import Regions
from fewshot.encoders.streams import Encoded
from fewshot.errors import InputError
from fewshot.photos.decoding import load_image
from fewshot.photos.sources import Box, Photo, Source, as_photo
from fewshot.simplex.crops import crop_boxes, crop_dim, encode_crops, encode_cuts, working_copy
from fewshot.simplex.maps import SIDE, overlap, tight_box, vertex_maps
from fewshot.simplex.settings import SimplexSettings
from fewshot.simplex.solver import MAX_VERTICES, Fit, fit_simplices

PANORAMA = 4  # squeezed to a square from this shape on, things are too distorted to be counted
_ROUNDING = 1e-3  # an error this small comes from the arithmetic, not from the photo
_PLAIN = 1.5  # a photo whose colours deviate by less, out of 255, shows nothing


@dataclass(frozen=True, eq=False)
class FoundObject:
    vertex: Tensor  # [dim]
    share: float  # its mean weight over the crops; a photo's shares sum to 1
    crop: Box  # the random crop nearest to the vertex
    box: Box  # tight around the object
    map: Tensor  # [48, 48] over the whole photo, from 0 to 1
    feature: Tensor  # what the simplex metric matches: the vertex, or with `sharpen` the encoded box


@dataclass(frozen=True, eq=False)
class Scene:
    """A photo's objects, largest share first, and the fit that gave them."""

    objects: list[FoundObject]
    mean: Tensor  # [dim], of the crops' features
    errors: list[float]  # of the fits with 1, 2 and 3 vertices
    weights: Tensor  # [crops, objects]
    boxes: Tensor  # [crops, 4]


class _Decoded(NamedTuple):
    image: Image.Image
    k: int | None
    whole: bool  # one object as it stands: a plain colour, or a box that the user chose


def find_objects(encoder: Encoder, image: Source, **settings: Any) -> list[FoundObject]:
    """The 1 to 3 objects of an image, largest share first.

    Keywords change the encoder's `SimplexSettings`; `paper=True` starts from the paper's.
    """
    return find_scene(encoder, image, SimplexSettings.for_encoder(encoder.card.tuning, **settings).to_locate()).objects


def find_scene(encoder: Encoder, image: Source, settings: SimplexSettings) -> Scene:
    scene = next(stream_scenes(encoder, [as_photo(image)], settings))
    if isinstance(scene, InputError):
        raise scene
    return scene


def stream_scenes(
    encoder: Encoder, images: Iterable[Source], settings: SimplexSettings
) -> Iterator[Scene | InputError]:
    """For each image in turn, its scene or what is wrong with it. Cached by content and settings."""

    def compute(decoded: list[_Decoded]) -> Iterator[Tensor]:
        crops = encode_crops(encoder, [one.image for one in decoded], settings)
        scenes = fit_scenes(crops, settings, encoder.rule.detail_dim, [one.k for one in decoded])
        scenes = [_as_a_whole(scene) if one.whole else scene for one, scene in zip(decoded, scenes, strict=True)]
        return map(_pack, _sharpened(encoder, [one.image for one in decoded], scenes) if settings.sharpen else scenes)

    what = "scene", replace(settings, mix=0, whole=False)
    boxes = crop_boxes(settings.crops, settings.seed)
    for packed in _over_crops(encoder, images, what, settings, compute):
        yield packed if isinstance(packed, InputError) else _unpack(packed, crop_dim(encoder), boxes)


def stream_counts(
    encoder: Encoder, images: Iterable[Source], settings: SimplexSettings, lams: Sequence[float]
) -> Iterator[Encoded]:
    """For each image in turn, its number of objects at each of `lams`, from one reading of its crops."""

    def compute(decoded: list[_Decoded]) -> Tensor:
        crops, by_hand = encode_crops(encoder, [one.image for one in decoded], settings), [one.k for one in decoded]
        scenes = [fit_scenes(crops, replace(settings, lam=lam), encoder.rule.detail_dim, by_hand) for lam in lams]
        return torch.tensor([[len(scene.objects) for scene in row] for row in scenes]).T.float()

    return _over_crops(encoder, images, ("counts", settings, tuple(lams)), settings, compute)


def _over_crops(
    encoder: Encoder,
    images: Iterable[Source],
    what: object,
    settings: SimplexSettings,
    compute: Callable[[list[_Decoded]], Iterable[Tensor]],
) -> Iterator[Encoded]:
    def decode(photo: Photo) -> _Decoded:
        image = load_image(photo, at_least=2 * encoder.size)
        panorama = max(image.size) >= PANORAMA * min(image.size)
        image = working_copy(encoder, image)
        whole = photo.box is not None or max(ImageStat.Stat(image).stddev) < _PLAIN
        return _Decoded(image, 1 if whole else settings.k or (1 if panorama else None), whole)

    return encoder.map_cached(images, what, decode, compute, chunk=2 if settings.real_crops else 8)


def error_ratios(errors: Sequence[float], floor: float) -> list[float]:
    """By what factor the second and the third vertex lower the error."""
    return [max(before + floor, _ROUNDING) / max(after + floor, _ROUNDING) for before, after in pairwise(errors)]


def vertex_count(errors: Sequence[float], settings: SimplexSettings) -> int:
    """K by the paper's rule: a vertex is added while the error falls by the threshold."""
    falls = [ratio >= settings.threshold for ratio in error_ratios(errors, settings.floor)]
    return 1 + [*falls, False].index(False)


def fit_scenes(
    crops: Sequence[Regions],
    settings: SimplexSettings,
    detail_dim: int = 0,
    by_hand: Sequence[int | None] | None = None,
) -> list[Scene]:
    """`by_hand` gives K for each image, or None to choose it by the elbow. Detail plays no part in the fit."""
    features = torch.stack([one.features for one in crops])
    fits = fit_simplices(F.normalize(features[..., : features.shape[-1] - detail_dim], dim=-1), settings.lam)
    boxes = crop_boxes(settings.crops, settings.seed)
    counts = by_hand or [settings.k] * len(crops)
    return [
        _scene(one, [Fit(*(part[index] for part in fit)) for fit in fits], boxes, settings, counts[index])
        for index, one in enumerate(crops)
    ]


def _scene(crops: Regions, fits: list[Fit], boxes: Tensor, settings: SimplexSettings, by_hand: int | None) -> Scene:
    errors = [float(fit.error) for fit in fits]
    for k in range(by_hand or vertex_count(errors, settings), 0, -1):
        order = fits[k - 1].weights.mean(0).argsort(descending=True, stable=True)
        weights, vertices = fits[k - 1].weights[:, order], fits[k - 1].mixture[order] @ crops.features
        maps = vertex_maps(crops, boxes, weights, vertices)
        if by_hand or overlap(maps) <= settings.overlap:
            break
    nearest = boxes[torch.cdist(vertices, crops.features).argmin(1)]
    objects = [
        FoundObject(vertex, float(share), tuple(crop.tolist()), tight_box(heat), heat, vertex)
        for vertex, share, crop, heat in zip(vertices, weights.mean(0), nearest, maps, strict=True)
    ]
    return Scene(objects, crops.features.mean(0), errors, weights, boxes)


def _as_a_whole(scene: Scene) -> Scene:
    return replace(scene, objects=[replace(scene.objects[0], box=(0, 0, 1, 1), map=torch.ones(SIDE, SIDE))])


def _sharpened(encoder: Encoder, images: list[Image.Image], scenes: list[Scene]) -> list[Scene]:
    """A vertex keeps a trace of its neighbours, since random crops rarely hold one object alone."""
    cuts = [(image, one.box) for image, scene in zip(images, scenes, strict=True) for one in scene.objects]
    features = iter(encode_cuts(encoder, cuts))
    return [replace(scene, objects=[replace(one, feature=next(features)) for one in scene.objects]) for scene in scenes]


def _pack(scene: Scene) -> Tensor:
    """A scene as one flat tensor, for the cache."""
    parts = [torch.tensor([len(scene.objects), *scene.errors]), scene.mean, scene.weights]
    for one in scene.objects:
        parts += [one.vertex, torch.tensor([one.share, *one.crop, *one.box]), one.map, one.feature]
    return torch.cat([part.flatten() for part in parts])


def _unpack(packed: Tensor, dim: int, boxes: Tensor) -> Scene:
    k = int(packed[0])
    sizes = [dim, 1, 4, 4, SIDE * SIDE, dim]
    errors, mean, weights, rest = packed[1:].clone().split([MAX_VERTICES, dim, len(boxes) * k, sum(sizes) * k])
    objects = [
        FoundObject(vertex, float(share), tuple(crop.tolist()), tuple(box.tolist()), heat.view(SIDE, SIDE), feature)
        for vertex, share, crop, box, heat, feature in (row.split(sizes) for row in rest.view(k, -1))
    ]
    return Scene(objects, mean, errors.tolist(), weights.view(-1, k), boxes)
