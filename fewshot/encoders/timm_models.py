"""Any pretrained model of timm's, with its own input size, mean, deviation and interpolation.

A mapper's vector has two halves: the model's own pooled output, and the mean of its last feature map in a window.
"""

import copy
import difflib
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import timm
import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.encoders.checkpoint import Card
from fewshot.encoders.hub import download_error
from fewshot.encoders.network import Layer
from fewshot.encoders.registry import FAMILIES
from fewshot.encoders.windows import Windowed, inside
from fewshot.errors import InputError
from fewshot.progress import Progress

_PREFIX = FAMILIES["timm"].prefix
# As on DINOv2, but for the threshold, which was not fitted to any of these models.
_TUNING = {
    "rule": {"whole_weight": 9.0, "centring": 0.7},
    "simplex": {"real_crops": False, "overlap": 0.05, "sharpen": True, "whole": True, "mix": 0.6},
}

State = tuple[Tensor, Tensor]  # the pooled output [images, width], and the map [images, channels, side, side]


def _config(name: str) -> Any:
    """Only timm's own list counts: it would also take a folder, or anybody's repository, for a name."""
    with suppress(RuntimeError, AssertionError):
        if ":" not in name and (config := timm.get_pretrained_cfg(name)) and config.has_weights:
            return config
    close = difflib.get_close_matches(name, timm.list_pretrained())
    raise InputError(f"timm has no pretrained model {name!r}." + f" Did you mean {', '.join(close)}?" * bool(close))


class TimmModel(Windowed):
    def __init__(self, name: str, size: int) -> None:
        super().__init__(window=0.6)
        _config(name)
        try:
            model = timm.create_model(name, pretrained=True, num_classes=0).eval()
        except Exception as error:  # the hub, its HTTP client and the disk each have their own types
            raise download_error(_PREFIX + name, error) from error
        self._model = [model.requires_grad_(False)]  # in a list, so that its weights stay out of checkpoints
        try:
            self.dim = self.backbone(torch.zeros(1, 3, size, size)).shape[-1]
        except (RuntimeError, AssertionError, TypeError, ValueError) as error:
            raise InputError(f"{name} gives no map of features for a square image ({error}).") from error

    @classmethod
    def from_card(cls, card: Card, progress: Progress | None = None) -> Self:
        return cls(card.architecture["model"], card.preprocessing["size"])

    @classmethod
    def card_for(cls, name: str) -> Card:
        config = _config(model := name.removeprefix(_PREFIX))
        resize = f"whole image, {config.interpolation}"
        pixels = {"size": config.input_size[-1], "resize": resize, "mean": [*config.mean], "std": [*config.std]}
        architecture = {"family": "timm", "model": model, "weights": config.hf_hub_id or config.url}
        return Card(name, architecture, pixels, {"backbone": name}, tuning=copy.deepcopy(_TUNING))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._model[0]._apply(fn)
        return super()._apply(fn, recurse)

    def trunk(self, pixels: Tensor) -> State:
        model: Any = self._model[0]
        features = model.forward_features(pixels)
        pooled = model.forward_head(features, pre_logits=True).flatten(1)
        if isinstance(features, tuple | list):
            features = features[-1] if features[-1].ndim > 2 else features[0]
        if features.ndim == 3:  # tokens, of which the first may be class tokens and registers
            side = math.isqrt(features.shape[1] - getattr(model, "num_prefix_tokens", 0))
            return pooled, features[:, -side * side :].mT.unflatten(-1, (side, side))
        channels_last = features.shape[1] == features.shape[2] != features.shape[3]
        return pooled, features.permute(0, 3, 1, 2) if channels_last else features

    def read(self, state: State, boxes: Tensor, watch: list[Tensor] | None = None) -> Tensor:
        patches = self.grid(state).float()
        cells = inside(boxes.to(patches.device), state[1].shape[-1]).float()
        if watch is not None:  # a mean has no attention, but the strongest places count most in it
            watch.append(F.normalize(cells * patches.norm(dim=-1)[:, None], p=1, dim=-1))
        pooled = state[0].float()[:, None].expand(-1, len(boxes), -1)
        return torch.cat([F.normalize(half, dim=-1) for half in (pooled, cells @ patches)], -1) * 0.5**0.5

    def grid(self, state: State) -> Tensor:
        return state[1].flatten(2).mT

    def layers(self, pixels: Tensor) -> list[list[Layer]]:
        pooled, features = self.trunk(pixels)
        return [[Layer(features.clone(), lambda changed: self.sets((pooled, changed)))]] * len(self.boxes)

    def prepare(self, dtype: torch.dtype, int8: bool = False) -> None:
        self._model[0].to(dtype)
