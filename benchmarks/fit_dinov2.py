"""Write a DINOv2 encoder's checkpoint: the centres and whitening maps of its windows, from training classes.

The maps shrink the directions in which images of one class differ. Nothing is learned by gradient.
"""

import torch
from torch import Tensor

from benchmarks.common import SUITE, arguments, load_part, present
from fewshot.encoders.checkpoint import Card, Checkpoint, preprocessing
from fewshot.encoders.dinov2.network import WindowMappers
from fewshot.encoders.encoder import Encoder, build_network
from fewshot.encoders.registry import checkpoint_path
from fewshot.training.whitening import whitening

BACKBONES = {
    "dinov2-s": ["timm/vit_small_patch14_dinov2.lvd142m", "4610ca143709d58a633b6397a74412c2c3842454"],
    "dinov2-b": ["timm/vit_base_patch14_dinov2.lvd142m", "4685c99dabffe5affac90bd99dbffd25801ae58d"],
}
DETAIL_DIM = 128
# These were chosen on validation classes.
RIDGES = {"token": 2.0, "detail": 0.3}  # added to the eigenvalues, whose mean is 1
RULE = {"whole_weight": 9.0, "centring": 0.7, "detail_dim": DETAIL_DIM, "detail_gain": 6.0}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoder", choices=BACKBONES, default="dinov2-s")
    parser.add_argument("--per-class", type=int, default=12)
    options = parser.parse_args()
    names = present(options.data, SUITE, "train")
    architecture = {"family": "dinov2", "backbone": BACKBONES[options.encoder], "window": 0.6, "detail_dim": DETAIL_DIM}
    card = Card(options.encoder, architecture, preprocessing(224), tuning={"rule": RULE})
    card.origin = {
        "backbone": "DINOv2 (Oquab et al., 2023), frozen; Apache-2.0; not in this file",
        "data": f"{options.per_class} images of each training class of {', '.join(names)}",
        "recipe": "within-class whitening in closed form (benchmarks/fit_dinov2.py)",
    }
    encoder = Encoder(Checkpoint(card, build_network(card).state_dict()))
    network = encoder.network
    assert isinstance(network, WindowMappers)

    halves = []
    for name in names:
        photos, labels = load_part(options.data, name, "train", options.per_class)
        pixels = torch.stack([encoder.pixels(photo) for photo in photos])
        both = encoder.run(pixels, lambda x: torch.stack(network.halves(network.trunk(x), network.inside), 1))
        halves.append((both, labels))
    weights: dict[str, Tensor] = {}
    for index, (part, dim) in enumerate((("token", network.transformer.width), ("detail", DETAIL_DIM))):
        centre, whiten = whitening([(both[:, index], labels) for both, labels in halves], RIDGES[part], dim)
        weights |= {f"{part}_centre": centre.half(), f"{part}_map": whiten.half()}
    Checkpoint(card, weights).save(checkpoint_path(options.encoder))


if __name__ == "__main__":
    main()
