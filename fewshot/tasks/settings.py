"""How a task is classified."""

from dataclasses import dataclass, field
from typing import Any

from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.errors import InputError, check_choice, check_number
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M, check_metric
from fewshot.simplex.settings import SimplexSettings

DEFAULT_KEEP = 0.94  # the share of real members that "none of these" aims to keep
AIMS = frozenset({"catch", "keep_good"})  # the settings of which at most one is set
MOST_AIM = 0.999  # no threshold catches every fault, or keeps every good photo, for certain
NO_GOOD_CLASS = ""  # as the setting `good`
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
    good: Any = None  # the class that the others are faults of, or NO_GOOD_CLASS. None leaves it to `good_class`
    catch: float | None = None  # the share of faulty photos to call faulty
    keep_good: float | None = None  # or the share of good photos to call good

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
        check_aim(self.catch, self.keep_good)


def check_aim(catch: float | None, keep_good: float | None) -> None:
    if catch is not None and keep_good is not None:
        raise InputError("Ask to catch a share of the faults or to keep a share of the good, but not both.")
    if catch is not None:
        check_number("catch, the share of faults to catch,", catch, 0.5, MOST_AIM)
    if keep_good is not None:
        check_number("keep_good, the share of good photos to keep,", keep_good, 0.5, MOST_AIM)


def check_keep(keep: float) -> None:
    check_number("keep, the share of real members to keep,", keep, 0.5, 1)


def from_version_1(settings: dict[str, Any]) -> dict[str, Any]:
    """What was stored before there was a choice goes on giving the same answers."""
    return settings | {"use_names": False, "learning": "prototype"}
