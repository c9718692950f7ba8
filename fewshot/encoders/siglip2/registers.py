"""The patches that SigLIP 2 uses as registers (Darcet et al., "Vision Transformers Need Registers", 2024).

It has no class token, and has learnt to keep what it gathers from the whole image in a few patches at the edges. They
are the same on every photo, and say nothing of their own places. The last query gives them about 40% of its attention.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

SIDE = 14  # patches along each edge
REGISTERS = [1, 13, 28, 41, 55, 153, 167, 183]  # counted row by row; `benchmarks.registers` finds them


def sources(attention: Tensor) -> Tensor:
    """Where each patch's content came from: [patches, patches], with rows that sum to 1.

    `attention` [registers, patches] is what each register gave the patches, over all blocks and heads. Any other patch
    stands for itself.
    """
    shares = torch.eye(SIDE**2, device=attention.device)
    shares[REGISTERS] = F.normalize(attention.float() * _is_plain(attention.device), p=1, dim=1)
    return shares


def with_a_place(cells: Tensor) -> Tensor:
    """`cells` [boxes, patches], but a box that holds only registers gets the patches around them instead."""
    is_plain = _is_plain(cells.device)
    around = F.max_pool2d(cells.unflatten(1, (SIDE, SIDE)).float(), 3, 1, 1).flatten(1) > 0
    return torch.where((cells & is_plain).any(1, keepdim=True), cells, around & is_plain)


def _is_plain(device: torch.device) -> Tensor:
    return ~torch.isin(torch.arange(SIDE**2, device=device), torch.tensor(REGISTERS, device=device))
