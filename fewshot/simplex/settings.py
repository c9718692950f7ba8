"""The simplex method's settings. Loads no torch."""

from dataclasses import dataclass, fields, replace
from typing import Any

from fewshot.errors import InputError, check_choice, check_number

MAX_CROPS = 1000

_RANGES = {
    "crops": (3, MAX_CROPS),
    "lam": (0, 0.99),
    "threshold": (1, 100),
    "floor": (0, 100),
    "overlap": (0, 1),
    "mix": (0, 1),
    "seed": (0, 2**32 - 1),
    "k": (1, 3),
}


@dataclass(frozen=True)
class SimplexSettings:
    """The defaults are the paper's. `for_encoder` gives those that were tuned for an encoder."""

    crops: int = 200
    real_crops: bool = True  # False uses window tokens, where the encoder has them
    lam: float = 0.05  # λ: how strongly the vertices are drawn together
    threshold: float = 1.5  # a vertex is added while the error falls by this factor
    floor: float = 0.0  # added to both errors first, so that a fall from little to less doesn't count
    overlap: float = 1.0  # vertices whose maps have a higher cosine are parts of one object
    sharpen: bool = False  # describe each object by encoding its box
    whole: bool = False  # let the photo as a whole match too, besides its objects
    mix: float = 0.25  # a vertex's weight against the crops' mean when classifying
    seed: int = 0
    k: int | None = None  # the number of objects, to set it by hand

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if name != "k" or self.k is not None:
                check_number(name, getattr(self, name), low, high, whole=name in ("crops", "seed", "k"))
        for name in ("real_crops", "sharpen", "whole"):
            check_choice(f"value of {name}", getattr(self, name), (True, False))

    def to_locate(self) -> "SimplexSettings":
        """The same objects in half the time, where they are not matched."""
        return replace(self, sharpen=False)

    @classmethod
    def for_encoder(cls, tuning: dict[str, Any], paper: bool = False, **changes: Any) -> "SimplexSettings":
        """The settings in a checkpoint's `tuning`, or the paper's, with the user's changes."""
        names = [field.name for field in fields(cls)]
        if unknown := sorted(changes.keys() - names):
            raise InputError(f"There is no simplex setting {unknown[0]!r}. Choose from: paper, {', '.join(names)}.")
        return replace(cls() if paper else cls(**tuning.get("simplex", {"crops": 48})), **changes)
