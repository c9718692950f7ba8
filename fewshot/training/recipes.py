"""Recipes: the stages of a run, and their numbers for each architecture. Loads no torch."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from fewshot.encoders.registry import FAMILIES


class Recipe(NamedTuple):
    title: str
    help: str
    starts_from: tuple[str, ...]  # families of checkpoint; none for a recipe that starts from scratch


RECIPES = {
    "adapt": Recipe(
        "Adapt to my classes",
        "Teaches a model what tells your kind of photo apart. Photos that it has seen before cost next to nothing.",
        tuple(name for name, family in FAMILIES.items() if family.recipe == "adapt"),
    ),
    "steer": Recipe(
        "Adapt, and steer the windows",
        "Also teaches dinov2-s or dinov2-b where to look. Slower, and takes several GB of memory.",
        ("dinov2",),
    ),
    "finetune": Recipe(
        "Fine-tune SetFeat",
        "Goes on training all of a SetFeat checkpoint on your classes, in episodes.",
        ("setfeat",),
    ),
    "separate": Recipe(
        "Separate SetFeat's mappers",
        "Retrains only the mappers of a SetFeat checkpoint, so that each looks at something different.",
        ("setfeat",),
    ),
    "tuned": Recipe(
        "From scratch, tuned",
        "SetFeat's two stages, shorter than the paper's and with the mappers kept apart. Wants a GPU.",
        (),
    ),
    "paper": Recipe(
        "From scratch, as in the paper",
        "SetFeat's two stages with the authors' settings. Hours on a GPU.",
        (),
    ),
}


SMALLEST_CROP = 1 / 3  # of an image's area; such a crop keeps at least half of each side


@dataclass(frozen=True)
class Stage:
    """With `per_class`, a batch is an episode. Without, it is a shuffled draw for one linear head per mapper."""

    name: str
    optimiser: Literal["adam", "adamw", "sgd"]
    rate: float
    epochs: int = 0
    steps: int = 0
    batch: int = 256
    per_class: int = 0
    decay: float = 0.0
    schedule: Literal["cosine", "staircase", "halfway", "constant"] = "cosine"
    attention_rate: float = 0.0  # if set, the weights that steer attention get an Adam of their own
    checks: int = 10  # how many times it is validated
    temperature: float = 10.0  # on the mean of the cosines, so 10 is the paper's sum of ten
    crop_share: float = 0.4  # the other images are only shifted
    smallest_crop: float = SMALLEST_CROP
    clip: float | None = 5.0  # the longest that the gradient may be
    rotation: float = 0.0  # the weight of the loss for telling how an image was turned
    overlap: float = 1.0  # the cosine of two mappers' attention above which they are pushed apart
    distil: float = 0.0  # the share of the loss for ranking a batch as the starting checkpoint does
    positions: int = 10**6  # how many query positions a mapper samples

    def length(self, images: int) -> int:
        return self.steps or self.epochs * math.ceil(images / self.batch)


HEADS, EPISODES = "Stage one: classes", "Stage two: episodes"
OVERLAP = 0.7

_ADAPT = Stage("Adapting", "adam", 5e-4, steps=300, batch=96, per_class=4, checks=6, temperature=16)
_STEER = Stage("Adapting", "adam", 1.5e-3, steps=400, batch=48, per_class=3, attention_rate=8e-3, temperature=16)
_FINETUNE = Stage("Fine-tuning", "adamw", 5e-4, steps=500, batch=64, per_class=4, decay=0.05, positions=64)
_SEPARATE = Stage(
    "Separating", "adam", 1e-3, steps=3000, batch=64, per_class=4, attention_rate=5e-2, checks=4, temperature=7
)

_TUNED = {
    "small": (Stage(HEADS, "adamw", 4e-3, epochs=200, decay=0.1), 5e-3),
    "middle": (Stage(HEADS, "adamw", 3e-3, epochs=120, decay=0.2, rotation=0.5), 5e-3),
    "large": (Stage(HEADS, "sgd", 0.2, epochs=120, decay=7e-4, attention_rate=1e-3, rotation=1.0), 1e-3),
}


def stages_of(recipe: str, block: str = "", width: int = 0) -> list[Stage]:
    """`block` and `width`, the last block's channels, tell the from-scratch architectures apart."""
    size = "large" if block == "residual" else "small" if width <= 64 else "middle"
    if recipe in ("adapt", "steer"):
        return [_ADAPT if recipe == "adapt" else _STEER]
    if recipe == "finetune":
        return [replace(_FINETUNE, overlap=OVERLAP)]
    if recipe == "separate":
        return [replace(_SEPARATE, overlap=OVERLAP, distil=0.75, positions=25)]
    if recipe == "tuned":
        first, rate = _TUNED[size]
        second = Stage(EPISODES, "sgd", rate, steps=2500, per_class=8, decay=5e-4, checks=20, temperature=7)
        return [replace(stage, overlap=OVERLAP, positions=128) for stage in (replace(first, checks=20), second)]
    first = Stage(HEADS, "adam", 1e-3, epochs=400, batch=64, decay=5e-4, schedule="constant")
    if size == "large":
        first = Stage(HEADS, "sgd", 0.1, epochs=200, batch=64, decay=5e-4, schedule="staircase")
    way, each = (10, 6) if size == "large" else (5, 9)
    second = Stage(
        EPISODES, "sgd", 5e-4, steps=12_000, batch=way * each, per_class=each, decay=5e-4, schedule="halfway"
    )
    return [replace(stage, checks=40, crop_share=1.0, smallest_crop=0.08, clip=None) for stage in (first, second)]
