"""Write a windowed encoder's checkpoint: the centre and whitening map of each part, from training classes.

The maps shrink the directions in which images of one class differ. Nothing is learned by gradient.
"""

from typing import cast

import torch
from torch import Tensor

from benchmarks.common import SUITE, arguments, classes_fitted_on, load_part, present
from fewshot.encoders.checkpoint import Card, Checkpoint, preprocessing
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.network import build_network
from fewshot.encoders.registry import checkpoint_path
from fewshot.training.whitening import whitened_heads

DINOV2_S = ["timm/vit_small_patch14_dinov2.lvd142m", "4610ca143709d58a633b6397a74412c2c3842454"]
DINOV2_B = ["timm/vit_base_patch14_dinov2.lvd142m", "4685c99dabffe5affac90bd99dbffd25801ae58d"]
SIGLIP2 = ["google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"]
ARCHITECTURES = {
    "dinov2-siglip2": {"family": "dinov2-siglip2", "backbone": DINOV2_S, "siglip": SIGLIP2},
    "dinov2-s": {"family": "dinov2", "backbone": DINOV2_S},
    "dinov2-b": {"family": "dinov2", "backbone": DINOV2_B},
}
DETAIL_DIM = 128
# These were chosen on validation classes.
RIDGES = {"token": 2.0, "meaning": 1.5, "detail": 0.3}  # added to the eigenvalues, whose mean is 1
RULE = {"whole_weight": 9.0, "centring": 0.7, "detail_dim": DETAIL_DIM, "detail_gain": 6.0}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoder", choices=ARCHITECTURES, default="dinov2-siglip2")
    parser.add_argument("--per-class", type=int, default=12)
    options = parser.parse_args()
    names = present(options.data, SUITE, "train")
    architecture = ARCHITECTURES[options.encoder] | {"window": 0.6, "detail_dim": DETAIL_DIM}
    card = Card(options.encoder, architecture, preprocessing(224), tuning={"rule": RULE})
    backbones = "DINOv2 (Oquab et al., 2023)" + " and SigLIP 2 (Tschannen et al., 2025)" * ("siglip" in architecture)
    card.origin = {
        "backbone": f"{backbones}, frozen; Apache-2.0; not in this file",
        "data": f"{options.per_class} images of each training class of {', '.join(names)}",
        "recipe": "within-class whitening in closed form (benchmarks/fit_heads.py)",
        "classes": classes_fitted_on(options.data, names),
    }
    encoder = Encoder(Checkpoint(card, build_network(card).state_dict()))
    parts = [load_part(options.data, name, "train", options.per_class) for name in names]
    sets = [(torch.stack(cast(list[Tensor], [*encoder.backbone_stream(photos)])), labels) for photos, labels in parts]
    (weights,) = whitened_heads(encoder.network, sets, [RIDGES])
    Checkpoint(card, {name: value.half() for name, value in weights.items()}).save(checkpoint_path(options.encoder))


if __name__ == "__main__":
    main()
