"""Each way to classify, through the library, the command line, the service and the app. Nothing is cached.

The command's time includes its start. The others have their model loaded, and the service its classifier fitted.
"""

import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import httpx2
from playwright.sync_api import Page

from benchmarks.app_speed import appear
from benchmarks.browser import Server, chromium, settle
from benchmarks.common import arguments, header, row, seconds
from benchmarks.service import serving
from fewshot.classifier.model import Model
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.photos.sources import as_photos
from fewshot.pile.pile import Pile
from fewshot.tasks import file as task_file
from fewshot.tasks import store as task_store
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task

_copies = count(1)


class Feature(NamedTuple):
    classes: int
    shots: int
    refine: bool = False


FEATURES = {
    "an example of each of 10 classes": Feature(10, 1),
    "the same with `refine`": Feature(10, 1, True),
    "10 names alone": Feature(10, 0),
    "five examples of one class": Feature(1, 5),
    "a pile with no labels": Feature(0, 0),
}


def unseen(files: Sequence[Path], scratch: Path) -> list[Path]:
    """Copies that no cache knows, by bytes after their end."""
    (folder := scratch / f"copy-{(number := next(_copies))}").mkdir()
    for place, file in enumerate(files):
        (folder / f"{place:04}.jpg").write_bytes(file.read_bytes() + bytes(number))
    return sorted(folder.iterdir())


def new_task(feature: Feature, folders: Sequence[Path], size: int, scratch: Path) -> tuple[Task, list[Path]]:
    task, members = (
        Task("Timed", settings=TaskSettings(refine=feature.refine)),
        [sorted(one.iterdir()) for one in folders],
    )
    task.add_classes(names := [folder.name for folder in folders[: feature.classes]])
    for name, files in zip(names, members, strict=False):
        task.add_examples(as_photos(unseen(files[: feature.shots], scratch)), [name] * feature.shots)
    return task, unseen(
        [file for turn in zip(*(one[5:] for one in members), strict=False) for file in turn][:size], scratch
    )


def in_library(encoder: Encoder, task: Task, queries: list[Path]) -> float:
    if not task.classes:
        return seconds(lambda: Pile(queries, encoder).groups())
    return seconds(lambda: Model.from_task(task, encoder).predict(queries))


def _packed(task: Task, queries: list[Path]) -> Path:
    (path := queries[0].parent.with_suffix(task_file.SUFFIX)).write_bytes(task_file.pack_task(task))
    return path


def by_command(task: Task, queries: list[Path]) -> float | None:
    command = [sys.executable, "-m", "fewshot", "classify", _packed(task, queries), queries[0].parent]
    return seconds(partial(subprocess.run, command, capture_output=True, check=True)) if task.classes else None


def by_service(task: Task, queries: list[Path]) -> float | None:
    if task.settings.refine or not task.classes:
        return None
    with serving(_packed(task, queries)) as (url, _):
        parts = [("files", (file.name, io.BytesIO(file.read_bytes()))) for file in queries]
        return seconds(
            lambda: httpx2.post(f"{url}/classify", files=parts, timeout=600, trust_env=False).raise_for_status()
        )


def in_app(page: Page, url: str, task: Task, queries: list[Path]) -> float:
    task.add_queries(as_photos(queries))
    address = f"{url}/?task={task_store.create(task).id}"
    taken = seconds(partial(page.goto, address)) + seconds(partial(appear, page.locator(".tile").first))
    settle(page)
    return taken


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10, 200])
    options = parser.parse_args()
    folders = [one for one in sorted((options.data / "caltech" / "test").iterdir()) if len(list(one.iterdir())) > 30][
        :10
    ]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser, Server(folder) as server:
        os.environ["FEWSHOT_HOME"], page, encoder = folder, browser.new_page(), load_encoder()
        page.goto(server.url)
        appear(page.locator(".tile").first)
        ways = partial(in_library, encoder), by_command, by_service, partial(in_app, page, server.url)
        ways[0](*new_task(Feature(2, 1), folders[::-1], 2, Path(folder)))
        header(f"Seconds for {' / '.join(map(str, options.sizes))} photos", "Library", "Command", "Service", "App")
        for name, feature in FEATURES.items():
            times = [[way(*new_task(feature, folders, size, Path(folder))) for size in options.sizes] for way in ways]
            row(name, *(" / ".join(f"{one:.1f}" for one in cell if one) for cell in times))


if __name__ == "__main__":
    main()
