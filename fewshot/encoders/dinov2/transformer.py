"""The frozen DINOv2 transformer (Oquab et al., 2023), split into a pass over patches and one over windows.

A window token is a copy of the class token that attends to itself and to the patches inside a box, and
that no other token sees. It reads like the class token of that crop, for the cost of one token.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewshot.encoders.transformer import Affine, Block, Frozen, squares
from fewshot.runtime.kernels import attend

PATCH = 14
DETAIL_BLOCKS = (7, 8)  # their patch tokens keep the strokes and textures that the last block sums away
_HIDDEN = -1e4  # as a logit

Steer = Callable[[int, Tensor, Tensor], Tensor]  # new queries, from a block's index, the tokens and their queries


class Patches(NamedTuple):
    """All that window tokens need of an image. Keys and values: per block, [images, heads, patches, 64]."""

    keys: list[Tensor]
    values: list[Tensor]
    detail: Tensor  # [images, patches, width]


class Transformer(Frozen):
    start: Tensor
    positions: Tensor
    trained_positions: Tensor  # [1, width, 37, 37]

    def __init__(self, weights: Mapping[str, Tensor], size: int) -> None:
        super().__init__()
        self.side = size // PATCH
        self.width = weights["cls_token"].shape[-1]
        depth = sum(key.endswith("ls1.gamma") for key in weights)
        self.embed = Affine(weights, "patch_embed.proj")
        self.blocks = nn.ModuleList(Block(weights, f"blocks.{index}") for index in range(depth))
        self.norm = Affine(weights, "norm")
        first, grid = weights["pos_embed"][:, :1], weights["pos_embed"][:, 1:]
        grid = grid.mT.unflatten(-1, (round(grid.shape[1] ** 0.5), -1))
        self.keep(start=weights["cls_token"] + first, trained_positions=grid.contiguous())
        self.keep(positions=self._positions(self.side, self.side))

    def _positions(self, rows: int, columns: int) -> Tensor:
        grid = F.interpolate(self.trained_positions.float(), (rows, columns), mode="bicubic", antialias=True)
        return grid.flatten(2).mT.to(self.start.dtype).contiguous()

    def _blocks(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]

    def _tokens(self, pixels: Tensor) -> Tensor:
        return torch.cat(
            [self.start.expand(pixels.shape[0], -1, -1), self.embed(squares(pixels, PATCH)) + self.positions], 1
        )

    def _bias(self, inside: Tensor) -> Tensor:
        """[windows, patches + windows]: a window sees the patches inside it, and itself."""
        allowed = torch.cat([inside, torch.eye(inside.shape[0], device=inside.device) > 0], 1)
        return torch.where(allowed, 0.0, _HIDDEN).to(self.start.dtype)

    def patches(self, pixels: Tensor) -> Patches:
        tokens = self._tokens(pixels)
        all_keys, all_values, details = [], [], []
        for index, block in enumerate(self._blocks()):
            queries, keys, values = block.project(tokens)
            all_keys.append(keys[:, :, 1:])
            all_values.append(values[:, :, 1:])
            if index < len(self.blocks) - 1:  # nothing reads the last block's patches
                tokens = block.finish(tokens, attend(queries, keys, values))
            if index in DETAIL_BLOCKS:
                details.append(self.norm(tokens[:, 1:]))
        return Patches(all_keys, all_values, details[0] + details[1])

    def dense(self, pixels: Tensor, after: Collection[int]) -> Tensor:
        """The patches of images of any size, `after` each of some blocks: [images, rows, columns, blocks × width]."""
        rows, columns = (side // PATCH for side in pixels.shape[2:])
        tokens = self.embed(squares(pixels, PATCH)) + self._positions(rows, columns)
        tokens, kept = torch.cat([self.start.expand(pixels.shape[0], -1, -1), tokens], 1), []
        for index, block in enumerate(self._blocks()[: max(after) + 1]):
            tokens = block(tokens)
            if index in after:
                kept.append(self.norm(tokens[:, 1:]))
        return torch.cat(kept, -1).unflatten(1, (rows, columns))

    def windows(
        self,
        patches: Patches,
        inside: Tensor,
        steer: Steer | None = None,
        watch: list[Tensor] | None = None,
    ) -> Tensor:
        """One token per row of `inside`: [images, windows, width].

        `watch` collects the last block's attention on the patches, [images, windows, patches].
        """
        count, bias = inside.shape[0], self._bias(inside)
        tokens = self.start.expand(patches.detail.shape[0], count, -1)
        for index, block in enumerate(self._blocks()):
            queries, keys, values = block.project(tokens)
            if steer:
                queries = steer(index, tokens, queries)
            keys, values = torch.cat([patches.keys[index], keys], 2), torch.cat([patches.values[index], values], 2)
            if watch is not None and index == len(self.blocks) - 1:
                watch.append((queries @ keys.mT + bias).float().softmax(-1).mean(1)[..., :-count])
            tokens = block.finish(tokens, attend(queries, keys, values, bias))
        return self.norm(tokens)

    def together(self, pixels: Tensor, inside: Tensor, steer: Steer | None = None) -> tuple[Tensor, Tensor]:
        """The windows' tokens and the patches' detail in a single pass, which is quicker for a few windows."""
        count, first = inside.shape[0], 1 + inside.shape[1]
        tokens = torch.cat([self._tokens(pixels), self.start.expand(pixels.shape[0], count, -1)], 1)
        of_windows = F.pad(self._bias(inside), (1, 0), value=_HIDDEN)
        of_patches = F.pad(of_windows.new_zeros(first, first), (0, count), value=_HIDDEN)
        bias, details = torch.cat([of_patches, of_windows]), []
        for index, block in enumerate(self._blocks()):
            queries, keys, values = block.project(tokens)
            if steer:
                queries = torch.cat([queries[:, :, :first], steer(index, tokens[:, first:], queries[:, :, first:])], 2)
            if index == len(self.blocks) - 1:
                tokens, queries, bias = tokens[:, first:], queries[:, :, first:], of_windows
            tokens = block.finish(tokens, attend(queries, keys, values, bias))
            if index in DETAIL_BLOCKS:
                details.append(self.norm(tokens[:, 1:first]))
        return self.norm(tokens), details[0] + details[1]
