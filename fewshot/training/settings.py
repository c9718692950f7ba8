"""What a user chooses for a run, and what is refused before it starts. Loads torch only to check."""

import math
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fewshot.encoders.registry import (
    DEFAULT_ENCODER,
    ENCODERS,
    FAMILIES,
    UNTRAINED_ENCODERS,
    checkpoint_path,
    family_of,
    trained_folder,
)
from fewshot.errors import InputError
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M, SET_METRICS
from fewshot.storage.files import writing
from fewshot.training.recipes import RECIPES, Stage, stages_of

if TYPE_CHECKING:
    from fewshot.encoders.checkpoint import Card

ARCHITECTURES = (*(name for name in reversed(ENCODERS) if name.startswith("setfeat")), *UNTRAINED_ENCODERS)
LIMITS: dict[str, tuple[float, float]] = {
    "epochs": (0, 10_000),
    "steps": (0, 1_000_000),
    "batch": (4, 4096),
    "per_class": (2, 1_000_000),
    "top_m": (1, 64),
    "seed": (0, 2**31 - 1),
    "memory": (0.1, 1024),
}


@dataclass(frozen=True)
class RunSettings:
    """None leaves a choice to the recipe. docs/training.md describes the fields."""

    data: str = ""
    out: str = ""
    encoder: str = DEFAULT_ENCODER
    recipe: str = ""
    devices: tuple[str, ...] = ()
    layout: tuple[int, ...] | None = None
    metric: str = DEFAULT_METRIC
    top_m: int = DEFAULT_TOP_M
    epochs: int | None = None
    steps: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    per_class: int | None = None
    memory: float = 4.0  # GB, for the outputs of frozen layers
    flip: bool = True
    seed: int = 0
    precision: str | None = None
    compile: bool = True  # on CUDA
    classes: str | None = None  # how `data` is read, as in read_dataset
    code_page: str | None = None
    replaces: bool = False  # whether `out` may exist already

    @property
    def name(self) -> str:
        return Path(self.out).stem

    @property
    def is_listed(self) -> bool:
        """Whether the result goes where the lists of encoders look."""
        return Path(self.out).parent == trained_folder()

    def stages(self, card: "Card") -> list[Stage]:
        """The recipe's stages with the user's changes. `learning_rate` is the first's; the rest keep their ratio."""
        stages = stages_of(self.recipe, card.architecture.get("block", ""), card.architecture.get("channels", [0])[-1])
        factor = self.learning_rate / stages[0].rate if self.learning_rate else 1.0
        changed = []
        for stage in stages:
            field, chosen = ("steps", self.steps) if stage.per_class else ("epochs", self.epochs)
            batch = self.batch or stage.batch
            stage = replace(stage, rate=stage.rate * factor, attention_rate=stage.attention_rate * factor)
            stage = replace(stage, batch=batch, per_class=min(stage.per_class, batch // 2))
            if chosen != 0:
                changed.append(replace(stage, **{field: chosen}) if chosen else stage)  # type: ignore[arg-type]
        return changed


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def parse_layout(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,3}([-, ][0-9]{1,3}){3}", text.strip()):
        raise InputError(f"A layout is the number of mappers after each of four blocks, such as 1-2-3-4, not {text!r}.")
    return tuple(map(int, re.findall(r"[0-9]+", text)))


def listed_path(name: str) -> Path:
    """Where a checkpoint goes to appear in the lists of encoders under `name`."""
    if not re.fullmatch(r"\w[\w .-]{0,58}\w|\w", name):
        raise InputError(f"A name is up to 60 letters, digits, spaces, dots and dashes, not {name!r}.")
    if name.lower() in (*ENCODERS, *UNTRAINED_ENCODERS):
        raise InputError(f"“{name}” is the name of a shipped encoder. Choose another.")
    return trained_folder() / f"{name}.safetensors"


def starting_card(settings: RunSettings) -> "Card":
    from fewshot.encoders.loading import find_checkpoint
    from fewshot.encoders.setfeat.network import centred, new_card

    if RECIPES[settings.recipe].starts_from:
        return find_checkpoint(settings.encoder).card
    card = new_card(settings.encoder, settings.layout)
    return centred(card, settings.flip) if settings.recipe == "tuned" and card.architecture["mapper"] else card


def checked(settings: RunSettings) -> RunSettings:
    """The settings with their recipe, devices and paths filled in. Raises InputError if they can't work."""
    from fewshot.runtime.devices import pick_device
    from fewshot.runtime.precision import pick_dtype

    for field, (low, high) in LIMITS.items():
        if (value := getattr(settings, field)) is not None and not low <= value <= high:
            raise InputError(f"{field.replace('_', '-')} is from {low:,} to {high:,}, not {value:,}.")
    if (rate := settings.learning_rate) is not None and not (rate > 0 and math.isfinite(rate)):
        raise InputError(f"The learning rate is a number above 0, not {rate}.")
    if settings.metric not in SET_METRICS:
        raise InputError(f"Training takes one of {', '.join(SET_METRICS)}, not the metric {settings.metric!r}.")

    devices = [pick_device(name) for name in settings.devices] or [pick_device()]
    if len(devices) > 1 and (len(set(devices)) < len(devices) or any(one.type != "cuda" for one in devices)):
        raise InputError(f"Several devices must be different CUDA cards, not {', '.join(settings.devices)}.")
    pick_dtype(devices[0], settings.precision)
    settings = replace(settings, recipe=_recipe(settings), devices=tuple(map(str, devices)))

    card = starting_card(settings)
    if settings.recipe == "separate" and max(card.architecture["layout"]) < 2:
        raise InputError(f"{card.name} has no block with several mappers, so there is nothing to separate.")
    stages = settings.stages(card)
    if settings.epochs and all(stage.per_class for stage in stages):
        raise InputError(f"The recipe {settings.recipe!r} is measured in steps, not epochs. Set the steps.")
    if not stages:
        raise InputError("With no epochs and no steps there is nothing to train.")

    out = Path(settings.out).absolute()
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give the checkpoint's file, such as {out / 'mine.safetensors'}.")
    check_free(settings)
    with writing(out):
        if not os.access(out.parent, os.W_OK):
            raise PermissionError("its folder is read-only")
    named = settings.encoder in (*ENCODERS, *ARCHITECTURES)
    encoder = settings.encoder if named else str(checkpoint_path(settings.encoder).absolute())
    return replace(settings, out=str(out), encoder=encoder)


def check_free(settings: RunSettings) -> None:
    if settings.is_listed and Path(settings.out).exists():
        raise InputError(f"There is already an encoder called “{settings.name}”. Choose another name.")
    if not settings.replaces and Path(settings.out).exists():
        raise InputError(f"{settings.out} exists. Choose another name, or pass --force to replace it.")


def _recipe(settings: RunSettings) -> str:
    name, encoder = settings.recipe, settings.encoder
    if not name and encoder in ARCHITECTURES:
        name = "tuned"
    if not (name := name or getattr(FAMILIES.get(family_of(encoder)), "recipe", "")):
        raise InputError(f"{encoder} can't be trained. Start from {DEFAULT_ENCODER}, for example.")
    if name not in RECIPES:
        raise InputError(f"There is no recipe {name!r}. Choose from: {', '.join(RECIPES)}.")
    if start := RECIPES[name].starts_from:
        if family_of(encoder) not in start:
            raise InputError(
                f"The recipe {name!r} starts from a {' or '.join(start)} checkpoint, and {encoder} is not one."
            )
        if settings.layout is not None:
            raise InputError("A checkpoint's layout is fixed. A layout can be chosen only when training from scratch.")
    return name
