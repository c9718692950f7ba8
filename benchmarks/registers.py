"""The patches that SigLIP 2's last query attends to on every photo, and what they do to the windows that hold them."""

import torch
import torch.nn.functional as F

import fewshot
from benchmarks.common import arguments, header, load_part, row
from benchmarks.saliency import PHOTO_SETS
from fewshot.encoders.siglip2.network import Dinov2Siglip2
from fewshot.encoders.siglip2.registers import REGISTERS, SIDE
from fewshot.encoders.windows import inside


@torch.no_grad()
def main() -> None:
    options = arguments(__doc__).parse_args()
    encoder = fewshot.load_encoder(precision="fp32")
    network = encoder.network
    assert isinstance(network, Dinov2Siglip2)
    photos = [photo for name in PHOTO_SETS for photo in load_part(options.data, name, "val", 1)[0]]
    _, pooled = network.trunk(encoder.normalise(torch.stack([encoder.pixels(photo) for photo in photos])))

    attention = pooled.logits.softmax(-1).mean((0, 1))
    header("Patch", "Mean attention", "Taken as a register")
    for patch in attention.topk(len(REGISTERS) + 4).indices.tolist():
        row(patch, f"{attention[patch]:.1%}", patch in REGISTERS)

    cells = inside(network.boxes, SIDE)
    plain_cells = cells.index_fill(1, torch.tensor(REGISTERS), False)
    held, without = (F.normalize(network.tower.windows(pooled, one), dim=-1) for one in (cells, plain_cells))
    header("Window", "Cosine with the whole image", "Without its registers")
    for index, name in list(enumerate(encoder.mapper_names))[1:]:
        row(name, *(f"{(one[:, index] * held[:, 0]).sum(1).mean():.2f}" for one in (held, without)))


if __name__ == "__main__":
    main()
