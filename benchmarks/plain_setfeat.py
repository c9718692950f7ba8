"""SetFeat as the paper writes it, one mapper at a time in fp32: the reference for speed and for tests."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.encoders.checkpoint import Checkpoint


def plain_setfeat(checkpoint: Checkpoint) -> Callable[[Tensor], Tensor]:
    """A function from normalised pixels to sets."""
    w = {key: value.float() for key, value in checkpoint.weights.items()}
    layout = checkpoint.card.architecture["layout"]
    residual = checkpoint.card.architecture["block"] == "residual"

    def conv_bn(x: Tensor, conv: str, bn: str, stride: int = 1) -> Tensor:
        kernel = w[f"{conv}.weight"]
        groups = x.shape[1] // kernel.shape[1]
        x = F.conv2d(x, kernel, w.get(f"{conv}.bias"), stride, kernel.shape[-1] // 2, groups=groups)
        return F.batch_norm(x, w[f"{bn}.running_mean"], w[f"{bn}.running_var"], w[f"{bn}.weight"], w[f"{bn}.bias"])

    def block(x: Tensor, p: str) -> Tensor:
        if not residual:
            return F.max_pool2d(F.relu(conv_bn(x, f"{p}.conv", f"{p}.bn")), 2)
        y = F.leaky_relu(conv_bn(x, f"{p}.conv1", f"{p}.bn1"), 0.1)
        y = F.leaky_relu(conv_bn(y, f"{p}.conv2", f"{p}.bn2"), 0.1)
        y = conv_bn(y, f"{p}.conv3", f"{p}.bn3") + conv_bn(x, f"{p}.skip", f"{p}.skip_bn")
        return F.max_pool2d(F.leaky_relu(y, 0.1), 2)

    def mapper(x: Tensor, p: str, m: int) -> Tensor:
        linear = f"{p}.norm.weight" in w
        asking = x if linear else conv_bn(x, f"{p}.q_conv", f"{p}.q_bn")
        asked = x if linear else conv_bn(x, f"{p}.kv_conv", f"{p}.kv_bn", stride=2)
        q, k, v = (y.flatten(2).mT @ w[f"{p}.{n}"][m].T for y, n in ((asking, "q"), (asked, "k"), (asked, "v")))
        y = (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v
        if linear:
            return F.layer_norm(y.mean(1), y.shape[-1:], w[f"{p}.norm.weight"], w[f"{p}.norm.bias"])
        if residual:
            y = y + (conv_bn(x, f"{p}.skip", f"{p}.skip_bn") if f"{p}.skip.weight" in w else x).flatten(2).mT
        return F.layer_norm(y, y.shape[-1:], w[f"{p}.gain"][m], w[f"{p}.bias"][m]).mean(1)

    def forward(x: Tensor) -> Tensor:
        sets = []
        for b, count in enumerate(layout):
            x = block(x, f"blocks.{b}")
            sets += [mapper(x, f"mappers.{b}", m) for m in range(count)]
        return torch.stack(sets, 1)

    return forward
