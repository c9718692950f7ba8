"""A job's folder, and the list of all jobs. Loads no torch."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from fewshot.errors import InputError
from fewshot.storage.files import read_whole, write_whole, writing
from fewshot.storage.places import home
from fewshot.storage.records import dump_record, parse_record, reading
from fewshot.training.failures import VANISHED
from fewshot.training.record import Metrics, RunFolder, duration
from fewshot.training.settings import RunSettings

VERSION = 1
_LOG_TAIL = 2**18  # bytes


@dataclass(frozen=True)
class Status:
    state: Literal["queued", "running", "stopped", "finished", "failed"]
    created: float = field(default_factory=time.time)
    queued: float = field(default_factory=time.time)  # its place in the line
    cause: str = ""
    advice: str = ""

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")


class JobFolder(RunFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.status_file = path / "job.json"
        self.log = path / "log.txt"
        self.uploaded = path / "data.zip"
        self.reserve = path / "reserve"  # deleted to make room for the last status on a full disk

    def lock(self) -> FileLock:
        return FileLock(self.path / "alive.lock", timeout=0)

    def save_status(self, status: Status) -> None:
        write_whole(self.status_file, dump_record("job", VERSION, asdict(status)).encode())

    def stored_status(self) -> Status:
        with reading("job", str(self.status_file)):
            return Status(**parse_record("job", VERSION, read_whole(self.status_file), str(self.status_file)))

    def status(self) -> Status:
        """A job that should be active but whose lock is free has died."""
        if not (status := self.stored_status()).is_active:
            return status
        with coordinating():
            try:
                with self.lock():
                    status = self.stored_status()
            except Timeout:
                return self.stored_status()
        return (
            replace(status, state="failed", cause=VANISHED.cause, advice=VANISHED.advice)
            if status.is_active
            else status
        )

    def read_log(self, offset: int | None = None) -> tuple[str, int]:
        """The whole lines from a byte offset, or with None the last ones, and the offset to go on from."""
        with suppress(FileNotFoundError), self.log.open("rb") as file:
            start = max(os.fstat(file.fileno()).st_size - _LOG_TAIL, 0) if offset is None else offset
            file.seek(start)
            data = file.read()
            data = data[: data.rfind(b"\n") + 1]
            return data.decode(errors="replace"), start + len(data)
        return "", 0


@dataclass(frozen=True)
class Job:
    """A job as it was when it was read."""

    folder: JobFolder
    status: Status
    settings: RunSettings
    metrics: Metrics

    @classmethod
    def read(cls, path: Path) -> "Job":
        """A damaged job reads as failed, so that it can be seen and deleted."""
        folder = JobFolder(path)
        try:
            return cls(folder, folder.status(), folder.settings(), folder.metrics())
        except InputError as error:
            status = Status("failed", 0, 0, str(error), "Delete this job.")
            return cls(folder, status, RunSettings(out=path.name, encoder=""), Metrics())

    @property
    def id(self) -> str:
        return self.folder.path.name

    @property
    def state(self) -> str:
        stopping = self.status.is_active and self.folder.stop_request.exists()
        return "stopping" if stopping else self.status.state

    def summary(self) -> str:
        """A line on where the job stands."""
        metrics, state = self.metrics, self.status.state
        if state == "queued":
            return f"Waiting for its turn on {', '.join(self.settings.devices)}."
        if state == "failed":
            return f"{self.status.cause} {self.status.advice}"
        if state == "finished":
            return metrics.outcome()
        place = metrics.place()
        if state == "stopped":
            return f"Stopped at: {place}."
        if metrics.images_per_second and metrics.seconds_left is not None:
            return f"{place}, {metrics.images_per_second:,.0f} images/s, {duration(metrics.seconds_left)} left"
        return place


def jobs_folder() -> Path:
    return home() / "jobs"


@contextmanager
def coordinating() -> Iterator[None]:
    """Held while a job is launched, takes its turn or has its lock tried, so that a try never looks like life."""
    path = jobs_folder() / "queue.lock"
    with writing(path):
        lock = FileLock(path, is_singleton=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def list_jobs() -> list[Job]:
    """Newest first."""
    jobs = [Job.read(file.parent) for file in jobs_folder().glob("*/job.json")]
    return sorted(jobs, key=lambda job: job.status.created, reverse=True)


def find_job(reference: str) -> Job:
    """By id, or the newest of that name."""
    jobs = list_jobs()
    for job in [
        *(one for one in jobs if one.id == reference),
        *(one for one in jobs if one.settings.name == reference),
    ]:
        return job
    raise InputError(f"There is no job {reference!r}. `fewshot jobs list` shows them.")
