"""A stage's optimiser and schedule, with state that is plain tensors."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from fewshot.training.learner import Learner
from fewshot.training.recipes import Stage

WARM_UP = 0.03  # of a cosine stage
STAIR = 0.15  # of a staircase stage: 30 of the paper's 200 epochs


def rate_factor(schedule: str, step: int, steps: int) -> float:
    if schedule == "cosine":
        return min((step + 1) / (WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2)
    return 0.2 ** int(step / steps / {"staircase": STAIR, "halfway": 0.5, "constant": math.inf}[schedule])


class Optimiser:
    def __init__(self, learner: Learner, stage: Stage, state: Mapping[str, Tensor]) -> None:
        """`state` is empty at the start of a stage."""
        self.stage = stage
        self.parameters = {name: value for name, value in learner.named_parameters() if value.requires_grad}
        fresh = torch.tensor([learner.rate_scale(value) for value in self.parameters.values()])
        self._scales = state.get("scales", fresh)
        groups: dict[tuple[str, float, float], list[Tensor]] = defaultdict(list)
        self._owners: dict[str, str] = {}
        for (name, value), scale in zip(self.parameters.items(), self._scales.tolist(), strict=True):
            steers = learner.steers_attention(name)
            kind, rate = (
                ("adam", stage.attention_rate) if steers and stage.attention_rate else (stage.optimiser, stage.rate)
            )
            # Decay would flatten the attention of mappers that are meant to differ.
            decays = not (steers and stage.overlap < 1) and (kind != "adamw" or value.ndim > 1)
            groups[kind, rate * scale, stage.decay * decays].append(value)
            self._owners[name] = kind
        self._inner: dict[str, torch.optim.Optimizer] = {}
        for kind in dict.fromkeys(self._owners.values()):
            own = [{"params": p, "lr": lr, "weight_decay": decay} for (k, lr, decay), p in groups.items() if k == kind]
            self._inner[kind] = _make(kind, own)
        self._groups = [group for inner in self._inner.values() for group in inner.param_groups]
        self._rates = [group["lr"] for group in self._groups]
        self._restore({name: value for name, value in state.items() if name != "scales"})

    def step(self, step: int, steps: int) -> None:
        if self.stage.clip:
            torch.nn.utils.clip_grad_norm_(self.parameters.values(), self.stage.clip)
        for group, rate in zip(self._groups, self._rates, strict=True):
            group["lr"] = rate * rate_factor(self.stage.schedule, step, steps)
        for inner in self._inner.values():
            inner.step()
            inner.zero_grad()

    def state(self) -> dict[str, Tensor]:
        return {"scales": self._scales} | {
            f"{name}:{key}": value
            for name, parameter in self.parameters.items()
            for key, value in self._inner[self._owners[name]].state.get(parameter, {}).items()
        }

    def _restore(self, state: Mapping[str, Tensor]) -> None:
        for full_name, value in state.items():
            name, _, key = full_name.partition(":")
            parameter = self.parameters[name]
            if key != "step":  # on the parameter's device, and in its memory layout
                value = torch.empty_like(parameter).copy_(value)
            self._inner[self._owners[name]].state[parameter][key] = value.clone()


def _make(kind: str, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    if kind == "sgd":
        return torch.optim.SGD(groups, momentum=0.9, nesterov=True)
    return (torch.optim.AdamW if kind == "adamw" else torch.optim.Adam)(groups)
