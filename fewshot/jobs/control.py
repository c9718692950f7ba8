"""Start, stop, resume and delete jobs."""

import filecmp
import json
import os
import secrets
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewshot.data.labelled import Labelled
from fewshot.errors import FewshotError, InputError
from fewshot.jobs.folder import Job, JobFolder, Status, coordinating, jobs_folder, list_jobs
from fewshot.photos.decoding import file_bytes, load_image, to_bytes
from fewshot.progress import Progress, counted
from fewshot.splits import read_dataset
from fewshot.storage.files import replacing, write_whole, writing
from fewshot.storage.places import home
from fewshot.training.classes import check_images, divide
from fewshot.training.settings import RunSettings, check_free, checked

MAX_ACTIVE = 32
MAX_COPIED_IMAGES = 50_000
_RESERVE_BYTES = 2**16
_DEFAULTS = {
    "OMP_WAIT_POLICY": "PASSIVE",  # threads that spin make a job many times slower once anything else wants a core
    "MALLOC_TRIM_THRESHOLD_": str(2**30),  # glibc would hand each step's memory back, and fault it in again
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
}


def start(settings: RunSettings, parts: Mapping[str, Labelled] | None = None, progress: Progress | None = None) -> Job:
    """Check a run and queue it. With no `settings.data`, the images of `parts` are copied into the job."""
    if settings.data:
        settings = replace(settings, data=os.path.abspath(os.path.expanduser(settings.data)))  # noqa: PTH100, PTH111
    parts = parts or read_dataset(settings.data, settings.classes, settings.code_page)
    check_images(parts, settings.seed, progress)
    train, val = divide(parts, settings.seed)
    settings = checked(settings)
    folder = JobFolder(jobs_folder() / secrets.token_hex(4))
    try:
        if not settings.data:
            _copy_images(folder.uploaded, {"train": train, "val": val}, progress)
            settings = replace(settings, data=str(folder.uploaded), classes=None, code_page=None)
        folder.save_settings(settings)
        return _launch(folder, time.time())
    except BaseException:
        shutil.rmtree(folder.path, ignore_errors=True)
        raise


def stop(job: Job) -> None:
    """Ask a job to save its state and end. It does so after the step that it is on."""
    if not (status := job.folder.status()).is_active:
        raise InputError(f"The job {job.id} is not running: it has {status.state}.")
    with writing(job.folder.stop_request):
        job.folder.stop_request.touch()


def resume(job: Job) -> Job:
    with coordinating():
        if (status := job.folder.status()).state not in ("stopped", "failed"):
            raise InputError(f"The job {job.id} is {status.state}. Only a stopped or failed job can be resumed.")
        return _launch(job.folder, status.created)


def delete(job: Job, with_checkpoint: bool = False) -> None:
    """Its checkpoint stays in the lists of encoders, unless `with_checkpoint`."""
    with coordinating(), writing(job.folder.path):
        if not job.folder.status_file.exists():  # deleted already
            return
        if Job.read(job.folder.path).status.is_active:
            raise InputError(f"The job {job.id} is still running. Stop it first.")
        if with_checkpoint and is_listed(job):
            Path(job.settings.out).unlink()
        job.folder.status_file.unlink(missing_ok=True)
    shutil.rmtree(job.folder.path, ignore_errors=True)


def is_listed(job: Job) -> bool:
    """Whether the encoder of this job's name is this job's result."""
    out, result = Path(job.settings.out), job.folder.result
    return job.settings.is_listed and out.exists() and result.exists() and filecmp.cmp(out, result, shallow=False)


def _launch(folder: JobFolder, created: float) -> Job:
    with coordinating():
        settings, active = folder.settings(), [job for job in list_jobs() if job.status.is_active]
        if len(active) >= MAX_ACTIVE:
            raise InputError(f"{MAX_ACTIVE} jobs are already running or waiting, which is the limit.")
        if any(job.settings.out == settings.out for job in active):
            raise InputError(f"Another job is already making “{settings.name}”. Choose another name.")
        check_free(settings)
        folder.stop_request.unlink(missing_ok=True)
        write_whole(folder.reserve, os.urandom(_RESERVE_BYTES))
        folder.save_status(Status("queued", created))
        process = subprocess.Popen(
            [sys.executable, "-m", "fewshot.jobs.supervisor", str(folder.path)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=Path(__file__).parents[2],  # so that it imports this copy of the package
            env=_DEFAULTS | os.environ | {"FEWSHOT_HOME": str(home()), "PYTHONIOENCODING": "utf-8:replace"},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # Windows: a console of its own
        )
        assert process.stdout
        with process.stdout:
            holds_lock = process.stdout.readline()
        threading.Thread(target=process.wait, daemon=True).start()
        if not holds_lock:
            raise FewshotError(f"The job's process didn't start. Try: {' '.join(map(str, process.args))}")  # type: ignore[arg-type]
        return Job.read(folder.path)


def _copy_images(path: Path, parts: Mapping[str, Labelled], progress: Progress | None) -> None:
    """A list gives the classes. Numbers keep the members apart, and their names show in the log."""
    items = [(part, *item) for part, data in parts.items() for item in zip(data.labels, data.photos, strict=True)]
    if len(items) > MAX_COPIED_IMAGES:
        raise InputError(
            f"{len(items):,} images are over the limit of {MAX_COPIED_IMAGES:,} an upload. Train from a folder instead."
        )
    classes = list(dict.fromkeys(label for _, label, _ in items))
    numbers = {label: number for number, label in enumerate(classes)}
    lists: dict[str, dict[str, list[Any]]] = {
        part: {"label_names": classes, "image_names": [], "image_labels": []} for part in parts
    }
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for index, (part, label, photo) in enumerate(counted(items, len(items), progress)):
            try:
                data = to_bytes(load_image(photo), "PNG") if photo.box else file_bytes(photo)
            except InputError:
                data = b""  # the trainer names it among the files that it passes over
            name = f"images/{photo.short_name[-80:].lstrip('. ')} ({index})"
            archive.writestr(name, data)
            lists[part]["image_names"].append(name)
            lists[part]["image_labels"].append(numbers[label])
        for part, listed in lists.items():
            archive.writestr(f"{part}.json", json.dumps(listed))
