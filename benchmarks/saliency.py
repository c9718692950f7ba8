"""How faithful, distinct and quick the saliency maps are: python -m benchmarks.saliency DATA MEASURE..."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

import fewshot
from benchmarks.common import arguments, class_names, header, load_part, row, seconds
from fewshot.classifier.model import Model
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.registry import ENCODERS
from fewshot.explain.attribution import blurred
from fewshot.explain.reasons import reasons
from fewshot.explain.saliency import term_maps
from fewshot.explain.techniques import TECHNIQUES
from fewshot.learner.lesson import centred
from fewshot.matching.terms import Match
from fewshot.photos.sources import Photo, Source
from fewshot.runtime.precision import pick_floats

PHOTO_SETS = ("cub", "grocery", "caltech")
WAY = 5
MOST_RATIO = 20  # beyond it, the smaller fall is lost in the noise
MOVES = 30  # among which the one that lies elsewhere is found
RANDOMISED_EVERY = 5  # photos


class Case(NamedTuple):
    """A task of one example a class, and one query with its true class."""

    model: Model
    photo: Photo
    label: str
    rival: str


def cases(
    encoder: Encoder, data: Path, sets: tuple[str, ...], part: str, count: int, names_alone: bool = False
) -> Iterator[Case]:
    """Seeded tasks. The classes' names count, if the encoder reads them."""
    rng = np.random.default_rng(0)
    loaded = [(*load_part(data, name, part), class_names(data, name, part)) for name in sets]
    for case in range(count):
        photos, labels, names = loaded[case % len(loaded)]
        classes = rng.choice(len(names), WAY, replace=False)
        drawn = [rng.choice(np.flatnonzero(labels.numpy() == label), 2, replace=False) for label in classes]
        chosen = [names[label] for label in classes]
        if names_alone:
            model = Model(encoder, descriptions=dict.fromkeys(chosen, "")).fit([], [])
        else:  # as a part of itself, an example is not cut to the object that its name picks
            model = Model(encoder).fit([fewshot.crop(photos[pair[0]], (0, 0, 1, 1)) for pair in drawn], chosen)
        yield Case(model, photos[drawn[0][1]], chosen[0], chosen[1])


def mapper_maps(case: Case, technique: str, image: Source | None = None, encoder: Encoder | None = None) -> Tensor:
    """[mappers, size, size], of the case's photo or of another."""
    image = image or case.photo
    terms = case.model.match(image, case.label).terms
    return term_maps(encoder or case.model.method_.encoder, image, terms, technique)


def why_map(case: Case, technique: str, image: Source | None = None) -> Tensor:
    return reasons(case.model, image or case.photo, case.label, case.rival, technique).why


def metric_score(match: Match, sets: Tensor) -> Tensor:
    """What the mappers' maps explain together, for each of `sets`."""
    return match.terms(sets) @ match.shares


def whole_score(case: Case, sets: Tensor) -> Tensor:
    """What the "why" map explains, for each of `sets`."""
    scorer = case.model.scorer_
    return centred(torch.stack(scorer.parts(scorer.features(sets))).sum(0))[:, case.model.index_of(case.label)]


def falls(case: Case, heat: Tensor, score: Callable[[Tensor], Tensor], seed: int) -> Tensor:
    """How far `score` of the sets falls when a map's top fifth is blurred, and when the same shape is moved first.

    It is moved once to where it covers least of that top, and once at random.
    """
    encoder = case.model.method_.encoder
    pixels, size = encoder.pixels(case.photo) / 255, encoder.size
    top = torch.zeros(size**2).scatter(0, heat.flatten().topk(size**2 // 5).indices, 1.0).view(size, size)
    shifts = np.random.default_rng(seed).integers(0, size, (MOVES, 2)).tolist()
    moved = [top.flip(0).roll(shift, (0, 1)) for shift in shifts]
    masks = torch.stack([top, min(moved, key=lambda mask: float((mask * top).sum())), moved[0]])
    return score(encoder.encode([case.photo])) - score(encoder.run(pixels.lerp(blurred(pixels), masks[:, None])))


def correlations(maps: Tensor, others: Tensor) -> Tensor:
    return torch.cat([maps, others]).flatten(1).corrcoef()[: len(maps), len(maps) :].nan_to_num()


def mirrored(photo: Photo) -> Image.Image:
    return ImageOps.mirror(fewshot.load_image(photo))


def mirror_correlation(heat: Tensor, of_mirrored: Tensor) -> Tensor:
    return correlations(heat[None], of_mirrored.flip(-1)[None])[0, 0]


def peaks_on_its_side(case: Case, heat: Tensor) -> Tensor:
    """For a photo of `pairs`, whose name says on which side the class's object is."""
    return ((heat.amax(0).argmax() < len(heat) / 2) == ("left" in Path(case.photo.name).name)).float()


def randomised(encoder: Encoder) -> Encoder:
    """The encoder with the entries of each weight matrix shuffled (Adebayo et al., 2018)."""
    other, generator = copy.copy(encoder), torch.Generator().manual_seed(0)
    other.network = Encoder(encoder.checkpoint, precision=pick_floats(encoder.device)).network
    for name, weight in [*other.network.named_parameters(), *other.network.named_buffers()]:
        if weight.ndim > 1 and name.endswith(("weight", ".q", ".k", ".v", ".pairing")):
            weight.copy_(weight.flatten()[torch.randperm(weight.numel(), generator=generator)].view(weight.shape))
    return other


def of_mappers(encoder: Encoder, data: Path, part: str, count: int, pairs: int, technique: str) -> list[str]:
    """A row for the mappers' maps, added up as their terms are in the `sum-min` score."""
    shuffled, found = randomised(encoder), defaultdict(list)
    for number, case in enumerate(cases(encoder, data, PHOTO_SETS, part, count)):
        match, maps = case.model.match(case.photo, case.label), mapper_maps(case, technique)
        heat, of_mirrored = match.combine(maps), match.combine(mapper_maps(case, technique, mirrored(case.photo)))
        found["falls"].append(falls(case, heat, partial(metric_score, match), number))
        found["mirror"].append(mirror_correlation(heat, of_mirrored))
        found["twin"].append(correlations(maps, maps).fill_diagonal_(-1).amax(1).mean())
        if number % RANDOMISED_EVERY == 0:
            found["random"].append(correlations(maps, mapper_maps(case, technique, None, shuffled)).diagonal().mean())
    for case in cases(encoder, data, ("pairs",), part, pairs):
        heat = case.model.match(case.photo, case.label).combine(mapper_maps(case, technique))
        found["pairs"].append(peaks_on_its_side(case, heat))
    means = {name: torch.stack(values).mean(0) for name, values in found.items()}
    return [*_shared_cells(means), f"{means['twin']:.2f}", f"{means['random']:.2f}"]


def of_answers(
    encoder: Encoder, data: Path, part: str, count: int, pairs: int, technique: str, names_alone: bool
) -> list[str]:
    """A row for the "why" map, of the classifier's whole score."""
    found = defaultdict(list)
    for number, case in enumerate(cases(encoder, data, PHOTO_SETS, part, count, names_alone)):
        heat = why_map(case, technique)
        found["falls"].append(falls(case, heat, partial(whole_score, case), number))
        found["mirror"].append(mirror_correlation(heat, why_map(case, technique, mirrored(case.photo))))
    for case in cases(encoder, data, ("pairs",), part, pairs, names_alone):
        found["pairs"].append(peaks_on_its_side(case, why_map(case, technique)))
    return _shared_cells({name: torch.stack(values).mean(0) for name, values in found.items()})


def _shared_cells(means: dict[str, Tensor]) -> list[str]:
    top, elsewhere, at_random = means["falls"]
    ratios = [
        f"{top / fall:.1f}" if fall * MOST_RATIO > top else f"over {MOST_RATIO}" for fall in (elsewhere, at_random)
    ]
    return [f"{top:.2f}", *ratios, f"{means['mirror']:.2f}", f"{means['pairs']:.0%}"]


def speed(encoder: Encoder, data: Path, technique: str) -> list[str]:
    photos, _ = load_part(data, "cub", "val")
    work = partial(fewshot.mapper_saliency, encoder, photos[1], photos[0], technique=technique)
    work()
    return [f"{seconds(work, 3):.2f}"]


def main() -> None:
    shared = ["Fall", "Against elsewhere", "Against random", "Mirrored", "Pairs"]
    columns = {"mappers": [*shared, "Twin", "Randomised"], "why": shared, "names": shared, "speed": ["Ten maps, s"]}
    parser = arguments(__doc__)
    parser.add_argument("measures", nargs="+", choices=columns, help="why and names: with examples, and without")
    parser.add_argument("--encoders", nargs="+", default=list(ENCODERS))
    parser.add_argument("--part", default="test", help="methods are chosen on val")
    parser.add_argument("--photos", type=int, default=30)
    parser.add_argument("--pairs", type=int, default=60)
    parser.add_argument("--technique", choices=TECHNIQUES, help="by default, each encoder's own")
    options = parser.parse_args()
    for measure in options.measures:
        header(measure, "Technique", *columns[measure])
        for encoder in map(fewshot.load_encoder, options.encoders):
            technique = options.technique or encoder.network.technique
            asked = encoder, options.data, options.part, options.photos, options.pairs, technique
            if measure == "speed":
                row(encoder.name, technique, *speed(encoder, options.data, technique))
            elif measure == "mappers":
                row(encoder.name, technique, *of_mappers(*asked))
            else:
                row(encoder.name, technique, *of_answers(*asked, names_alone=measure == "names"))


if __name__ == "__main__":
    main()
