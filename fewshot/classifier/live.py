"""A camera's frames: answers that don't flicker, and examples that aren't all the same."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier.answers import Answer
from fewshot.encoders.encoder import Encoder
from fewshot.photos.sources import Photo

_SETTLING = 0.25  # seconds in which an answer moves two thirds of the way to a new one
_SAME = 0.96  # the cosine above which a frame adds nothing to an example


class Steadied:
    """Each class's confidence, and that of "none of these" under None, averaged over the last moments."""

    def __init__(self) -> None:
        self.shares: dict[Any, float] = {}
        self._last = -math.inf

    def update(self, answer: Answer, now: float) -> dict[Any, float]:
        new = dict([(answer.label, answer.confidence), *answer.runners_up]) if answer.known else {None: 1.0}
        kept, self._last = math.exp((self._last - now) / _SETTLING), now
        self.shares = {one: kept * self.shares.get(one, 0) + (1 - kept) * new.get(one, 0) for one in self.shares | new}
        return self.shares


class Recording:
    """The frames of one class that differ from each other and from its examples so far."""

    def __init__(self, encoder: Encoder, label: str, examples: Sequence[Photo]) -> None:
        self.label, self.frames, self._encoder = label, list[Photo](), encoder
        self._held = self._vectors(examples)

    def offer(self, frame: Photo) -> None:
        vector = self._vectors([frame])
        if not (self._held @ vector.T > _SAME).any():
            self._held = torch.cat([self._held, vector])
            self.frames.append(replace(frame, is_passing=False))

    def _vectors(self, photos: Sequence[Photo]) -> Tensor:
        return F.normalize(self._encoder.encode(photos).flatten(1), dim=-1)
