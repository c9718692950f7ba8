"""The two frozen halves of SigLIP 2 (Tschannen et al., 2025).

The image half ends in one query that attends over the patches. Held to the patches in a box, it reads that box.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import product
from typing import NamedTuple, cast

import sentencepiece
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewshot.encoders.hub import HubFile, fetch, open_weights, pretrained_weights
from fewshot.encoders.siglip2.registers import sources
from fewshot.encoders.transformer import HEAD_DIM, Affine, Block, Frozen, squares

PATCH = 16
TOKENS = 64  # every sentence is padded to this, as in its training

_END = 1
_RENAMED = {"layer_norm": "norm", "self_attn.out_proj": "attn.proj"}


class Pooled(NamedTuple):
    """All that the last query needs of an image."""

    logits: Tensor  # [images, heads, patches]
    values: Tensor  # [images, heads, patches, 64]


def _blocks(weights: Mapping[str, Tensor]) -> nn.ModuleList:
    named = {re.sub("|".join(_RENAMED), lambda old: _RENAMED[old[0]], key): value for key, value in weights.items()}
    prefixes = [f"encoder.layers.{index}" for index in range(sum(key.endswith("norm1.bias") for key in named))]
    for prefix, kind in product(prefixes, ("weight", "bias")):
        named[f"{prefix}.attn.qkv.{kind}"] = torch.cat([named[f"{prefix}.self_attn.{x}_proj.{kind}"] for x in "qkv"])
    return nn.ModuleList(Block(named, prefix, "tanh") for prefix in prefixes)


class ImageTower(Frozen):
    positions: Tensor

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        positions = weights["embeddings.position_embedding.weight"]
        self.side, self.width = math.isqrt(len(positions)), positions.shape[1]
        self.embed, self.blocks = Affine(weights, "embeddings.patch_embedding"), _blocks(weights)
        self.norm = Affine(weights, "post_layernorm")
        self.keep(positions=positions)
        matrices, biases = (weights[f"head.attention.in_proj_{kind}"].chunk(3) for kind in ("weight", "bias"))
        query = F.linear(weights["head.probe"][0, 0], matrices[0], biases[0]) * HEAD_DIM**-0.5
        # The query is fixed, so it folds into the keys' layer. Their bias is the same for all patches, and drops out.
        folded = (query[:, None] * matrices[1]).unflatten(0, (-1, HEAD_DIM)).sum(1)
        self.logits = Affine({".weight": folded, ".bias": torch.zeros(len(folded))}, "")
        self.values = Affine({".weight": matrices[2], ".bias": biases[2]}, "")
        self.out, self.last_norm, self.fc1, self.fc2 = (
            Affine(weights, f"head.{name}") for name in ("attention.out_proj", "layernorm", "mlp.fc1", "mlp.fc2")
        )

    def forward(self, pixels: Tensor) -> Pooled:
        """From pixels between −1 and 1."""
        tokens = self._tokens(pixels)
        for block in self.blocks:
            tokens = block(tokens)
        return self._pool(tokens)

    def traced(self, pixels: Tensor) -> tuple[Pooled, Tensor]:
        """The same for one image, and where each patch's content came from: [patches, patches]."""
        tokens, attention = self._tokens(pixels), []
        for block in cast(Iterable[Block], self.blocks):
            queries, keys, values = block.project(tokens)
            weights = (queries @ keys.mT).softmax(-1)
            attention.append(weights[0].mean(0))
            tokens = block.finish(tokens, weights @ values)
        return self._pool(tokens), sources(torch.stack(attention).mean(0), squares(pixels, PATCH)[0])

    def _tokens(self, pixels: Tensor) -> Tensor:
        return self.embed(squares(pixels, PATCH)) + self.positions

    def _pool(self, tokens: Tensor) -> Pooled:
        tokens = self.norm(tokens)
        return Pooled(
            self.logits(tokens).transpose(1, 2), self.values(tokens).unflatten(-1, (-1, HEAD_DIM)).transpose(1, 2)
        )

    def windows(self, pooled: Pooled, cells: Tensor) -> Tensor:
        """One vector per row of `cells` [windows, patches]: [images, windows, width]."""
        attention = torch.where(cells, pooled.logits[:, :, None], -torch.inf).softmax(-1)
        tokens = self.out((attention @ pooled.values).transpose(1, 2).flatten(2))
        return tokens + self.fc2(self.fc1(self.last_norm(tokens), "tanh"))


class TextTower(Frozen):
    """The vocabulary is over half of the download, so only the rows that a sentence needs are read from it."""

    positions: Tensor

    def __init__(self, model: HubFile, vocabulary: HubFile) -> None:
        super().__init__()
        self._file = open_weights(model)
        self._words = sentencepiece.SentencePieceProcessor(model_proto=fetch(vocabulary).read_bytes())
        weights = pretrained_weights(model, prefix="text_model.")
        self.blocks = _blocks(weights)
        self.norm, self.head = Affine(weights, "final_layer_norm"), Affine(weights, "head")
        self.keep(positions=weights["embeddings.position_embedding.weight"])

    def token_ids(self, sentence: str) -> list[int]:
        """It was trained on lower case without punctuation, and does worse in silence on anything else."""
        kept = (" " if unicodedata.category(letter)[0] == "P" else letter for letter in sentence.lower())
        ids = [*self._words.encode(" ".join("".join(kept).split()))[: TOKENS - 1], _END]
        return ids + [0] * (TOKENS - len(ids))

    def forward(self, sentence: str) -> Tensor:
        table = self._file.get_slice("text_model.embeddings.token_embedding.weight")
        rows = torch.cat([table[row : row + 1] for row in self.token_ids(sentence)])
        tokens = rows.to(self.positions)[None] + self.positions
        for block in self.blocks:
            tokens = block(tokens)
        return F.normalize(self.head(self.norm(tokens[0, -1:]))[0].float(), dim=-1).cpu()
