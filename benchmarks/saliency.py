"""How faithful, distinct and quick the saliency maps are: python -m benchmarks.saliency DATA"""

import copy
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import fewshot
from benchmarks.common import arguments, header, load_part, row, seconds
from fewshot.encoders.encoder import Encoder
from fewshot.explain.attribution import blurred
from fewshot.explain.saliency import term_maps
from fewshot.explain.techniques import TECHNIQUES
from fewshot.matching.matcher import Matcher
from fewshot.matching.terms import Match
from fewshot.photos.sources import Photo
from fewshot.runtime.precision import pick_floats

PHOTO_SETS = ("cub", "grocery", "caltech")


def cases(encoder: Encoder, data: Path, names: tuple[str, ...], part: str, count: int) -> Iterator[tuple[Photo, Match]]:
    """Seeded 5-way 1-shot tasks, each with one query and its match with its own class."""
    rng = np.random.default_rng(0)
    sets = [load_part(data, name, part) for name in names]
    for case in range(count):
        photos, labels = sets[case % len(sets)]
        classes = rng.choice(int(labels.max()) + 1, 5, replace=False)
        drawn = [rng.choice(np.flatnonzero(labels.numpy() == label), 2, replace=False) for label in classes]
        matcher = Matcher(encoder.encode([photos[pair[0]] for pair in drawn]), encoder.rule)
        query = photos[drawn[0][1]]
        yield query, Match.find(matcher, encoder.encode([query])[0], 0, "sum-min")


def deletion(encoder: Encoder, photo: Photo, match: Match, maps: Tensor, mappers: Tensor, seed: int) -> Tensor:
    """How far the terms fall when their maps' top fifth is blurred, and when the same shapes are, moved at random."""
    pixels = encoder.pixels(photo) / 255
    top = maps[mappers].flatten(1).topk(encoder.size**2 // 5).indices
    masks = torch.zeros(len(mappers), encoder.size**2).scatter(1, top, 1.0).view(-1, encoder.size, encoder.size)
    shifts = np.random.default_rng(seed).integers(0, encoder.size, (len(mappers), 2)).tolist()
    moved = torch.stack([mask.flip(0).roll(shift, (0, 1)) for mask, shift in zip(masks, shifts, strict=True)])
    changed = match.terms(encoder.run(pixels.lerp(blurred(pixels), torch.cat([masks, moved])[:, None])))
    return (match.values - changed).gather(1, mappers.repeat(2)[:, None]).view(2, -1).mean(1)


def correlations(maps: Tensor, others: Tensor) -> Tensor:
    return torch.cat([maps, others]).flatten(1).corrcoef()[: len(maps), len(maps) :].nan_to_num()


def randomised(encoder: Encoder) -> Encoder:
    """The encoder with the entries of each weight matrix shuffled (Adebayo et al., 2018)."""
    other, generator = copy.copy(encoder), torch.Generator().manual_seed(0)
    other.network = Encoder(encoder.checkpoint, precision=pick_floats(encoder.device)).network
    for name, weight in [*other.network.named_parameters(), *other.network.named_buffers()]:
        if weight.ndim > 1 and name.endswith(("weight", ".q", ".k", ".v", ".pairing")):
            weight.copy_(weight.flatten()[torch.randperm(weight.numel(), generator=generator)].view(weight.shape))
    return other


def faithfulness(encoder: Encoder, data: Path, part: str, count: int, techniques: list[str], blurs: int) -> None:
    header(encoder.name, "Fall, top 20%", "Fall, random 20%", "Ratio", "Closest twin", "After randomising")
    shuffled = randomised(encoder)
    found: dict[str, dict[str, list[Tensor]]] = defaultdict(lambda: defaultdict(list))
    for case, (photo, match) in enumerate(cases(encoder, data, PHOTO_SETS, part, count)):
        mappers = (torch.arange(blurs) * encoder.mappers // blurs + case) % encoder.mappers
        for technique in techniques:
            maps, figures = term_maps(encoder, photo, match.terms, technique), found[technique]
            figures["falls"].append(deletion(encoder, photo, match, maps, mappers, case))
            figures["twin"].append(correlations(maps, maps).fill_diagonal_(-1).amax(1).mean())
            if case % 5 == 0:
                noise = term_maps(shuffled, photo, match.terms, technique)
                figures["random"].append(correlations(maps, noise).diagonal().mean())
    for technique, figures in found.items():
        (top, chance), twin, after = (torch.stack(figures[key]).mean(0) for key in ("falls", "twin", "random"))
        row(technique, f"{top:.3f}", f"{chance:.3f}", f"{top / chance:.1f}", f"{twin:.2f}", f"{after:.2f}")


def pointing(encoder: Encoder, data: Path, part: str, count: int, techniques: list[str]) -> None:
    """The examples are pairs too, so the class's own object is all that a query shares with them."""
    header(encoder.name, "Peaks on the class's side")
    hits = defaultdict(list)
    for photo, match in cases(encoder, data, ("pairs",), part, count):
        for technique in techniques:
            peak = match.combine(term_maps(encoder, photo, match.terms, technique)).amax(0).argmax()
            hits[technique].append(bool(peak < encoder.size / 2) == ("left" in Path(photo.name).name))
    for technique, values in hits.items():
        row(technique, f"{np.mean(values):.1%}")


def speed(encoder: Encoder, data: Path, techniques: list[str]) -> None:
    header(f"Ten maps, {encoder.name}", "Seconds")
    photos, _ = load_part(data, "cub", "val")
    fewshot.mapper_saliency(encoder, photos[1], photos[0])
    for technique in techniques:
        work = partial(fewshot.mapper_saliency, encoder, photos[1], photos[0], technique=technique)
        row(technique, f"{seconds(work, 3):.2f}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("measures", nargs="+", choices=["faithfulness", "pairs", "speed"])
    parser.add_argument("--encoder", default="dinov2-s")
    parser.add_argument("--part", default="test", help="methods are chosen on val")
    parser.add_argument("--photos", type=int, default=100)
    parser.add_argument("--mappers", type=int, default=10, help="how many of a photo's maps are blurred, in rotation")
    parser.add_argument("--techniques", nargs="+", choices=[*TECHNIQUES, "all"])
    options = parser.parse_args()
    encoder = fewshot.load_encoder(options.encoder)
    techniques = options.techniques or [encoder.network.technique]
    techniques = list(TECHNIQUES) if "all" in techniques else techniques
    if "faithfulness" in options.measures:
        faithfulness(encoder, options.data, options.part, options.photos, techniques, options.mappers)
    if "pairs" in options.measures:
        pointing(encoder, options.data, options.part, options.photos, techniques)
    if "speed" in options.measures:
        speed(encoder, options.data, techniques)


if __name__ == "__main__":
    main()
