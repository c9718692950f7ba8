"""A function of one image's pixels, run by OpenVINO with its linear layers in int8. No gradient passes through."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.runtime.lanes import lane_count
from fewshot.runtime.levels import TOP, Levels
from fewshot.runtime.workers import PerProcess

_TOP_OF_8_BITS, _TOP_OF_7_BITS = 127, 63  # the largest weight


class Compiled:
    """For inputs of the shape and type of `like`. They pass one at a time, so a batch changes no bit of any result.

    `delicate` are the weights of layers that stay in floats on a processor which would round them to 7 bits.
    """

    def __init__(
        self,
        function: Callable[[Tensor], Sequence[Tensor]],
        like: Tensor,
        levels: Mapping[Tensor, Levels],
        top: int | None = None,
        delicate: Sequence[Tensor] = (),
    ) -> None:
        self._function, self._like, self._levels, self._top = function, like, levels, top
        self._delicate = set(delicate)
        self._threads, self._lanes = torch.get_num_threads(), lane_count()
        self._lock, self._models, self._idle = PerProcess(threading.Lock), PerProcess(list[Any]), PerProcess(list[Any])

    def __deepcopy__(self, memo: object) -> Self:
        """What it runs is frozen, so copies of a network share it."""
        return self

    @property
    def is_built(self) -> bool:
        return bool(self._models())

    def build(self) -> None:
        """It takes up to a second, so it waits for the first use."""
        from fewshot.runtime import graph

        with self._lock():
            if not self.is_built:
                top = self._top or _weight_top()
                in_floats = self._delicate if top == _TOP_OF_7_BITS else set()
                levels = {weight: one for weight, one in self._levels.items() if weight not in in_floats}
                model = graph.trace(self._function, self._like.shape, levels, top)
                self._models().append(graph.compile_for_cpu(model, self._like.dtype, self._threads, self._lanes))

    def __call__(self, inputs: Tensor) -> list[Tensor]:
        self.build()
        with self._lock():
            request = self._idle().pop() if self._idle() else self._models()[0].create_infer_request()
        results = [request.infer(one.float().contiguous().numpy()).to_tuple() for one in inputs.split(1)]
        self._idle().append(request)
        return [
            torch.cat([torch.from_numpy(one).to(inputs.dtype) for one in part]) for part in zip(*results, strict=True)
        ]


@cache
def _weight_top() -> int:
    """Weights get 7 bits on a processor without VNNI, where two products are summed in 16 bits and could overflow."""
    weight, zeros, highest = torch.ones(64, 64), torch.zeros(64), torch.full((1, 64, 64), float(TOP))
    levels = {weight: Levels(zeros, zeros + 1, zeros)}
    probe = Compiled(lambda x: [F.linear(x, weight, zeros)], highest, levels, _TOP_OF_8_BITS)
    return _TOP_OF_8_BITS if probe(highest)[0].min() > 0.99 * 64 * TOP else _TOP_OF_7_BITS
