"""How a task is classified."""

from dataclasses import dataclass, field
from typing import Any

from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.errors import InputError, check_choice, check_number
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M, check_metric
from fewshot.simplex.settings import SimplexSettings

DEFAULT_KEEP = 0.94  # the share of real members that "none of these" aims to keep
DEFAULT_LEARNING = "ridge"
LEARNINGS = {
    "ridge": "Weighs what tells the examples of your classes apart. Better with more examples.",
    "prototype": "The paper's way: a class is the mean of its examples.",
}


@dataclass(frozen=True)
class TaskSettings:
    encoder: str = DEFAULT_ENCODER
    metric: str = DEFAULT_METRIC
    top_m: int = DEFAULT_TOP_M
    refine: bool = False
    keep: float = DEFAULT_KEEP
    simplex: dict[str, Any] = field(default_factory=dict)  # changes to the encoder's SimplexSettings
    use_names: bool = True
    learning: str = DEFAULT_LEARNING

    def __post_init__(self) -> None:
        if not isinstance(self.encoder, str):
            raise InputError(f"An encoder's name is text, not {self.encoder!r}.")
        check_metric(self.metric)
        check_number("top_m", self.top_m, 1, 10**6, whole=True)
        check_keep(self.keep)
        SimplexSettings.for_encoder({}, **self.simplex)
        check_choice("way of learning", self.learning, LEARNINGS)
        for name in ("refine", "use_names"):
            check_choice(f"value of {name}", getattr(self, name), (True, False))


def check_keep(keep: float) -> None:
    check_number("keep, the share of real members to keep,", keep, 0.5, 1)


def from_version_1(settings: dict[str, Any]) -> dict[str, Any]:
    """What was stored before there was a choice goes on giving the same answers."""
    return settings | {"use_names": False, "learning": "prototype"}
