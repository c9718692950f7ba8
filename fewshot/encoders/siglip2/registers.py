"""The patches that SigLIP 2 uses as registers (Darcet et al., "Vision Transformers Need Registers", 2024).

It has no class token, and has learnt to keep what it gathers from the whole image in a few patches at the edges. They
are the same on every photo, and say nothing of their own places. The last query gives them nearly half its attention.
A patch of plain background serves in the same way, having nothing of its own to hold.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

SIDE = 14  # patches along each edge
REGISTERS = [1, 13, 28, 41, 55, 153, 167, 183]  # counted row by row; `benchmarks.registers` finds them

_FAINT = 0.04  # the deviation of a patch's pixels at which it half stands for itself; chosen on validation photos
_ROUNDING = 1e-7


def sources(attention: Tensor, pixels: Tensor) -> Tensor:
    """Where each patch's content came from: [patches, patches], with rows that sum to 1.

    `attention` [patches, patches] is the mean over all blocks and heads, and `pixels` [patches, 3 × 16 × 16] are from
    −1 to 1. A patch stands for itself as far as it shows any detail, and a register not at all. The rest is dealt out
    by its attention, among the patches that do.
    """
    variance = pixels.float().unflatten(1, (3, -1)).var(2).mean(1) + _ROUNDING
    own = _is_ordinary(pixels.device) * variance / (variance + _FAINT**2)
    return own.diag() + (1 - own[:, None]) * F.normalize(attention.float() * own, p=1, dim=1)


def with_a_place(cells: Tensor) -> Tensor:
    """`cells` [boxes, patches], but a box that holds only registers gets the patches around them instead."""
    is_ordinary = _is_ordinary(cells.device)
    around = F.max_pool2d(cells.unflatten(1, (SIDE, SIDE)).float(), 3, 1, 1).flatten(1) > 0
    return torch.where((cells & is_ordinary).any(1, keepdim=True), cells, around & is_ordinary)


def _is_ordinary(device: torch.device) -> Tensor:
    return ~torch.isin(torch.arange(SIDE**2, device=device), torch.tensor(REGISTERS, device=device))
