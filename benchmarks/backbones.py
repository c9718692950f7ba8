"""Our encoders' backbones as timm builds them, for the peers that we are timed against."""

import re
from collections.abc import Mapping

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.common import baseline_model, for_baseline
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.hub import pretrained_weights


def siglip_for_timm(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """SigLIP's image half under timm's names."""
    names = {
        "embeddings.patch_embedding": "patch_embed.proj", "encoder.layers": "blocks", "post_layernorm": "norm",
        "layer_norm": "norm", "self_attn.out_proj": "attn.proj", "head.attention.out_proj": "attn_pool.proj",
        "head.layernorm": "attn_pool.norm", "head.mlp": "attn_pool.mlp", "head.probe": "attn_pool.latent",
    }  # fmt: skip
    found = {re.sub("|".join(names), lambda old: names[old[0]], key): value for key, value in weights.items()}
    found["pos_embed"] = found.pop("embeddings.position_embedding.weight")[None]
    for kind in ("weight", "bias"):
        query, rest = found.pop(f"head.attention.in_proj_{kind}").tensor_split([768])
        found |= {f"attn_pool.q.{kind}": query, f"attn_pool.kv.{kind}": rest}
        for block in range(12):
            parts = [found.pop(f"blocks.{block}.self_attn.{part}_proj.{kind}") for part in "qkv"]
            found[f"blocks.{block}.attn.qkv.{kind}"] = torch.cat(parts)
    return found


class Backbones(nn.Module):
    """From pixels between 0 and 1, [images, 3, 224, 224], to a unit vector for each backbone, joined."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.dino, self.siglip = baseline_model(), None
        if encoder.network.reads_text:
            self.siglip = timm.create_model("vit_base_patch16_siglip_224", act_layer="gelu_tanh").eval()
            weights = pretrained_weights(encoder.network.downloads(encoder.card)[1], prefix="vision_model.")
            self.siglip.load_state_dict(siglip_for_timm(weights))

    def forward(self, pixels: Tensor) -> Tensor:
        vectors = [self.dino(for_baseline(pixels)), *([self.siglip(2 * pixels - 1)] if self.siglip else ())]
        return torch.cat([F.normalize(one, dim=-1) for one in vectors], 1)
