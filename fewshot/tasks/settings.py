"""A task's settings."""

from dataclasses import dataclass, field
from typing import Any

from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M

DEFAULT_KEEP = 0.94  # the share of real members that "none of these" aims to keep


@dataclass(frozen=True)
class TaskSettings:
    encoder: str = DEFAULT_ENCODER
    metric: str = DEFAULT_METRIC
    top_m: int = DEFAULT_TOP_M
    refine: bool = False
    keep: float = DEFAULT_KEEP
    simplex: dict[str, Any] = field(default_factory=dict)  # changes to the encoder's SimplexSettings
