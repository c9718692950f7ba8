"""Our torch code as an OpenVINO graph: run on a `Symbol` in place of a tensor, it adds a node for each operation.

OpenVINO's own converter would do the same in many seconds, on every machine's first use. Only the operations that our
transformers use are known here; any other raises.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from fewshot.runtime.levels import TOP, Levels

# Importing OpenVINO reports home, unless it finds this module missing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino  # noqa: E402
from openvino import opset13 as ops  # noqa: E402


def _node(value: "Symbol | Tensor | float") -> Any:
    if isinstance(value, Symbol):
        return value.node
    return ops.constant(torch.as_tensor(value).detach().float().contiguous().numpy())


@dataclass
class Symbol:
    """A layer whose weight is in `levels` runs in int8, with weights from −`weight_top` to `weight_top`."""

    node: Any
    levels: Mapping[Tensor, Levels]
    weight_top: int
    across: Any = None  # the same values as [1, width, tokens], where a convolution gave them

    requires_grad = is_cpu = False  # so that no kernel of torch's is chosen for it
    dtype = torch.float32  # OpenVINO lowers this by itself

    @classmethod
    def __torch_function__(cls, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> "Symbol":
        return getattr(cls, f"_{function.__name__}")(*args, **kwargs or {})

    def _then(self, operation: Callable[..., Any], *args: Any) -> "Symbol":
        return self._of(operation(self.node, *args).output(0))

    def _of(self, node: Any) -> "Symbol":
        return replace(self, node=node, across=None)

    def _from_across(self, across: Any) -> "Symbol":
        return replace(self, node=ops.transpose(across, [0, 2, 1]).output(0), across=across)

    @property
    def shape(self) -> torch.Size:
        return torch.Size(self.node.get_shape())

    def _reshaped(self, change: Callable[[Tensor], Tensor]) -> "Symbol":
        return self._then(ops.reshape, list(change(torch.empty(self.shape, device="meta")).shape), False)

    def flatten(self, *dims: int) -> "Symbol":
        return self._reshaped(lambda x: x.flatten(*dims))

    def unflatten(self, dim: int, sizes: Sequence[int]) -> "Symbol":
        return self._reshaped(lambda x: x.unflatten(dim, sizes))

    def permute(self, *order: int) -> "Symbol":
        return self._then(ops.transpose, list(order))

    def transpose(self, first: int, second: int) -> "Symbol":
        return self.permute(*({first: second, second: first}.get(dim, dim) for dim in range(len(self.shape))))

    def chunk(self, count: int, dim: int) -> list["Symbol"]:
        return [self._of(part) for part in ops.split(self.node, dim, count).outputs()]

    def __getitem__(self, cuts: tuple[slice, ...]) -> "Symbol":
        bounds = zip(*(cut.indices(size) for cut, size in zip(cuts, self.shape, strict=False)), strict=True)
        return self._then(ops.slice, *map(list, bounds))

    def __add__(self, other: "Symbol | Tensor") -> "Symbol":
        return self._then(ops.add, _node(other))

    def __mul__(self, other: "Symbol | Tensor | float") -> "Symbol":
        return self._then(ops.multiply, _node(other))

    def to(self, _: torch.dtype) -> "Symbol":
        return self

    @staticmethod
    def _cat(parts: Sequence["Symbol | Tensor"], dim: int) -> "Symbol":
        first = next(part for part in parts if isinstance(part, Symbol))
        return first._of(ops.concat(list(map(_node, parts)), dim).output(0))

    def _gelu(self, approximate: str) -> "Symbol":
        mode = "tanh" if approximate == "tanh" else "erf"
        return self._then(ops.gelu, mode) if self.across is None else self._from_across(ops.gelu(self.across, mode))

    def _layer_norm(self, _: Any, weight: Tensor | None, bias: Tensor | None, eps: float) -> "Symbol":
        plain = self._then(ops.mvn, ops.constant([len(self.shape) - 1]), True, eps, "inside_sqrt")
        return plain if weight is None or bias is None else plain * weight + bias

    def _scaled_dot_product_attention(self, keys: "Symbol", values: "Symbol", bias: Any, scale: float) -> "Symbol":
        assert scale == 1
        logits = self._then(ops.matmul, keys.node, False, True)
        shares = (logits if bias is None else logits + bias[None, None])._then(ops.softmax, 3)
        return shares._then(ops.matmul, values.node, False, False)

    def _linear(self, weight: Tensor, bias: Tensor | None = None) -> "Symbol":
        if bias is not None and (levels := self.levels.get(weight)):
            result, exact = self._in_int8(levels, weight, bias), levels.exact.nonzero()[:, 0]
            return result + self._then(ops.gather, exact.numpy(), 2)._linear(weight[:, exact]) if len(exact) else result
        product = self._then(ops.matmul, _node(weight), False, True)
        return product if bias is None else product + bias

    def _in_int8(self, levels: Levels, weight: Tensor, bias: Tensor) -> "Symbol":
        """As a convolution of width 1, which has an int8 kernel for plain AVX2 where a matrix product has none.

        In this order the rounding joins the kernel before it, and the transposes move nothing in memory.
        """

        def rounded(node: Any, *shape: int) -> Any:
            ends = levels.low.view(shape), levels.high.view(shape)
            return ops.fake_quantize(node, *map(_node, ends), _node(0), _node(TOP), TOP + 1)

        inputs = (
            ops.transpose(rounded(self.node, 1, 1, -1), [0, 2, 1])
            if self.across is None
            else rounded(self.across, 1, -1, 1)
        )
        whole, scales, offsets = levels.round(weight, bias, self.weight_top)
        rows = ops.multiply(
            ops.convert(ops.constant(whole[..., None].numpy(), shared_memory=True), "f32"), _node(scales.view(-1, 1, 1))
        )
        return self._from_across(
            ops.add(ops.convolution(inputs, rows, [1], [0], [0], [1]), _node(offsets.view(1, -1, 1)))
        )


def trace(
    function: Callable[[Any], Sequence[Any]], shape: Sequence[int], levels: Mapping[Tensor, Levels], weight_top: int
) -> Any:
    start = ops.parameter(list(shape), openvino.Type.f32)
    return openvino.Model([one.node for one in function(Symbol(start.output(0), levels, weight_top))], [start])


def compile_for_cpu(model: Any, floats: torch.dtype, threads: int, lanes: int) -> Any:
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if floats == torch.bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": lanes,
        "ENABLE_CPU_PINNING": False,
    }
    return openvino.Core().compile_model(model, "CPU", settings)
