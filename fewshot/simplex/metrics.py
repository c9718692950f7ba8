"""The `simplex` metric (Bendou et al., 2022, section 3.3) and its baseline, `crop-mean`.

An image is a set of three vectors, its objects, with the first repeated where it has fewer; with `whole`, the
crops' mean goes before them. A query gets the class of the closest pair, which is the set metric min-min.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.method import Method, Reduction
from fewshot.encoders.streams import Encoded, reduce_each
from fewshot.errors import InputError
from fewshot.matching.matcher import Matcher
from fewshot.matching.metrics import class_means
from fewshot.photos.sources import Source
from fewshot.simplex.crops import crop_dim
from fewshot.simplex.objects import Scene, stream_scenes
from fewshot.simplex.settings import SimplexSettings
from fewshot.simplex.solver import MAX_VERTICES

_CENTRING = 0.7  # the paper centres on its training classes; the task's own classes serve any domain
_ANCHORS = 32  # examples of a class whose objects are tried as the shared one
_AS_SHARED = 0.85  # an object that the examples agree on this well, against the best, is kept too


class CropMethod(Method):
    def __init__(self, encoder: Encoder, metric: str, settings: SimplexSettings) -> None:
        super().__init__(encoder, metric)
        self.settings = settings if metric == "simplex" else settings.to_locate()
        self.rule = replace(encoder.rule, whole_weight=1, centring=_CENTRING)
        self.shape = (MAX_VERTICES + settings.whole if metric == "simplex" else 1, crop_dim(encoder))

    def stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        for scene in stream_scenes(self.encoder, images, self.settings):
            yield scene if isinstance(scene, InputError) else self.vectors(scene)

    def reduced_stream(self, images: Iterable[Source], reduction: Reduction) -> Iterator[Encoded]:
        return reduce_each(self.stream(images), reduction.apply, images)

    def vectors(self, scene: Scene) -> Tensor:
        mean = F.normalize(scene.mean, dim=0)
        if self.metric == "crop-mean":
            return mean[None]
        padded = (scene.objects + scene.objects[:1] * MAX_VERTICES)[:MAX_VERTICES]
        objects = F.normalize(torch.stack([one.feature for one in padded]), dim=-1)
        mixed = F.normalize(torch.lerp(mean, objects, self.settings.mix), dim=-1)
        return torch.cat([mean[None], mixed]) if self.settings.whole else mixed

    def prototypes(self, examples: Tensor, labels: Tensor) -> Tensor:
        if self.metric == "crop-mean":
            return class_means(examples, labels)
        whole, objects = examples.split([int(self.settings.whole), MAX_VERTICES], -2)
        shared = [shared_objects(objects[..., labels == label, :, :]) for label in range(int(labels.max()) + 1)]
        return torch.cat([class_means(whole, labels), torch.stack(shared, -3)], -2)

    def prototypes_without(self, members: Tensor, which: Tensor) -> Tensor:
        if self.metric == "crop-mean":
            return super().prototypes_without(members, which)
        others = torch.arange(1, min(len(members), _ANCHORS + 1))
        groups = (members[(index + others) % len(members)] for index in which)
        return torch.cat([self.prototypes(group, torch.zeros_like(others)) for group in groups])

    def scores(self, matcher: Matcher, queries: Tensor) -> Tensor:
        return matcher.scores(queries, "min-min")


def shared_objects(examples: Tensor) -> Tensor:
    """What one class's examples [..., examples, objects, dim] have in common: [..., objects, dim].

    Each object of an anchor example is averaged with its best match in every other example. The anchor is
    the example with the best-matched object, and its poorly matched objects give way to that one.
    """
    count, objects, _ = examples.shape[-3:]
    if count == 1:
        return examples[..., 0, :, :]
    flat = examples.flatten(-3, -2)
    cosines = (flat[..., : _ANCHORS * objects, :] @ flat.mT).unflatten(-1, (count, objects))
    best, partners = cosines.max(-1)  # [..., candidates, examples]
    agreement = (best.sum(-1) - 1).clamp(min=0)  # less the candidate's match with itself
    top, winner = agreement.max(-1, keepdim=True)
    siblings = winner - winner % objects + torch.arange(objects)
    kept = torch.where(agreement.gather(-1, siblings) >= _AS_SHARED * top, siblings, winner)
    members = F.one_hot(partners.take_along_dim(kept[..., None], -2), objects).flatten(-2)
    return members.to(flat.dtype) @ flat / count
