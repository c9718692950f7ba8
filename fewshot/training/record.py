"""A run's folder, and the figures that it keeps there for whoever is watching. Loads no torch."""

import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fewshot.storage.files import read_whole, write_whole
from fewshot.storage.records import dump_record, parse_record, reading
from fewshot.training.settings import RunSettings

VERSION = 1
SETTINGS_VERSION = 2


@dataclass
class Metrics:
    """Steps count on across stages. Accuracies are 1-shot, on the validation classes, as fractions."""

    doing: str = "Starting"
    done: int = 0  # of what it is doing: images while they are read, then steps
    total: int = 0
    images_per_second: float | None = None
    seconds_left: float | None = None
    seconds: float = 0.0  # spent so far, over all resumptions
    hardware: str = ""
    data: str = ""
    passed_over: int = 0  # files and classes; the log names them
    way: int = 5
    steps: int = 0  # of the whole run
    stages: list[tuple[int, str]] = field(default_factory=list)  # the step at which each begins
    losses: list[tuple[int, float]] = field(default_factory=list)
    accuracies: list[tuple[int, float]] = field(default_factory=list)
    before: float | None = None
    best: float | None = None
    kept_start: bool = False

    def place(self) -> str:
        return self.doing + f", {self.done:,} of {self.total:,}" * bool(self.total)

    def outcome(self) -> str:
        """A sentence on a finished run."""
        measure = f"{self.way}-way 1-shot accuracy on the validation classes"
        if self.kept_start and (self.best or 0) > (self.before or 0):
            change = f"{self.before:.1%} to {self.best:.1%} {measure}"
            return f"Training's gain ({change}) could be chance with so few photos or classes, so the start was kept."
        if self.kept_start:
            return f"Training didn't beat its start ({self.before:.1%} {measure}), so the start was kept."
        return f"{measure[0].upper()}{measure[1:]} went from {self.before:.1%} to {self.best:.1%}."


def _from_version_1(settings: dict[str, Any]) -> dict[str, Any]:
    """What was then called adapt is now steer, and a stopped run must go on as it began."""
    return settings | {"recipe": "steer"} if settings["recipe"] == "adapt" else settings


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.start = path / "start.safetensors"
        self.state = path / "state.safetensors"
        self.result = path / "result.safetensors"
        self.images = path / "images"
        self.stop_request = path / "stop"
        self._settings, self._metrics = path / "settings.json", path / "metrics.json"

    def save_settings(self, settings: RunSettings) -> None:
        write_whole(self._settings, dump_record("run", SETTINGS_VERSION, asdict(settings)).encode())

    def settings(self) -> RunSettings:
        with reading("run", str(self._settings)):
            fields = parse_record(
                "run", SETTINGS_VERSION, read_whole(self._settings), str(self._settings), {1: _from_version_1}
            )
            fields |= {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
            return RunSettings(**fields)

    def save_metrics(self, metrics: Metrics) -> None:
        write_whole(self._metrics, dump_record("metrics", VERSION, asdict(metrics)).encode())

    def metrics(self) -> Metrics:
        if not self._metrics.exists():
            return Metrics()
        with reading("metrics", str(self._metrics)):
            return Metrics(**parse_record("metrics", VERSION, read_whole(self._metrics), str(self._metrics)))


class Stopped(Exception):
    """The run was asked to stop, and can be resumed."""


class Reporter:
    """Keeps a run's metrics on disk and its log on stdout. Of several processes, only the first writes."""

    def __init__(self, folder: RunFolder, writes: bool = True) -> None:
        self.folder, self.writes = folder, writes
        self.metrics = folder.metrics()
        self.metrics.images_per_second = self.metrics.seconds_left = None
        self._began, self._written = time.monotonic() - self.metrics.seconds, 0.0

    def log(self, message: object) -> None:
        if self.writes:
            print(message, flush=True)

    def update(self, doing: str, done: int = 0, total: int = 0) -> None:
        """Written at once if `doing` is new, else about once a second."""
        now, is_new = time.monotonic(), doing != self.metrics.doing
        self.metrics.doing, self.metrics.done, self.metrics.total = doing, done, total
        if is_new or now - self._written > 1:
            self.write()

    def preparing(self, doing: str, done: int, total: int) -> None:
        """For work before the first step, which has no state to save and can stop at once."""
        self.update(doing, done, total)
        if self.folder.stop_request.exists():
            raise Stopped

    def write(self) -> None:
        self._written = time.monotonic()
        self.metrics.seconds = self._written - self._began
        if self.writes:
            self.folder.save_metrics(self.metrics)


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    return f"{seconds:.0f} s" if seconds < 90 else f"{minutes} min" if minutes < 90 else f"{seconds / 3600:.1f} h"
