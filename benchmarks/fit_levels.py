"""Measures what the backbones' linear layers are given, on training classes, and writes their 8-bit levels."""

from collections import defaultdict
from functools import partial

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from benchmarks.common import SUITE, arguments, load_part, present
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.transformer import Affine, levels_path
from fewshot.runtime.levels import fit_levels

# Each encoder's tower, and the place of its weights among the downloads.
TOWERS = [("dinov2-s", "transformer", 0), ("dinov2-b", "transformer", 0), ("dinov2-siglip2", "tower", 1)]
# Rounding in these spoils plain backgrounds, such as those of drawings.
IN_FLOATS = ("embed", "blocks.0.proj", "blocks.0.fc1", "blocks.0.fc2")


def varied(pixels: Tensor) -> Tensor:
    """With some in grey, inverted, dark and pale, and plain colours, so that the levels reach beyond photos."""
    some = pixels[::10]
    plain = torch.tensor([[0, 0, 0], [255, 255, 255], [128, 128, 128], [255, 0, 0], [0, 0, 255]], dtype=torch.uint8)
    changed = some[:, 1:2].expand_as(some), 255 - some, some // 6, some // 4 + 190
    return torch.cat([pixels, *changed, plain[..., None, None].expand(-1, *some.shape[1:])])


def measure(encoder: Encoder, tower: nn.Module, pixels: Tensor) -> dict[str, Tensor]:
    seen: dict[str, list[Tensor]] = defaultdict(list)

    def note(name: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if inputs[0].shape[1] > encoder.mappers or name.startswith("blocks"):
            rows = inputs[0].flatten(0, 1)
            moments = rows.sum(0), rows.square().sum(0), torch.full_like(rows[0], len(rows))
            seen[name].append(torch.stack([*rows.aminmax(dim=0), *moments]))

    for name, layer in tower.named_modules():
        if isinstance(layer, Affine) and layer.weight.ndim == 2 and name not in (*IN_FLOATS, "logits"):
            layer.register_forward_pre_hook(partial(note, name))
    encoder.run(pixels)
    found = {}
    for name, batches in seen.items():
        low, high, sums, squares, counts = torch.stack(batches, 1)
        mean, square = sums.sum(0) / counts.sum(0), squares.sum(0) / counts.sum(0)
        ranges = low.amin(0), high.amax(0), mean, (square - mean.square()).clamp(min=0)
        found[name] = torch.stack(fit_levels(tower.get_buffer(f"{name}.weight"), *ranges, name.endswith("fc2"))).half()
    return found


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--classes", type=int, default=40, help="of each set; one image of each is used")
    options = parser.parse_args()
    parts = [
        load_part(options.data, name, "train", 1, options.classes) for name in present(options.data, SUITE, "train")
    ]
    for name, tower, place in TOWERS:
        encoder = load_encoder(name, device="cpu", precision="fp32")
        pixels = varied(torch.stack([encoder.pixels(photo) for photos, _ in parts for photo in photos]))
        path = levels_path(encoder.network.downloads(encoder.card)[place])
        save_file(measure(encoder, encoder.network.get_submodule(tower), pixels), path)


if __name__ == "__main__":
    main()
