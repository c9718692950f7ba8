"""What the subcommands share: messages, tables and progress bars. All but results goes to stderr."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import typer

from fewshot.errors import InputError
from fewshot.progress import Progress

if TYPE_CHECKING:
    from fewshot.photos.sources import Photo

T = TypeVar("T")


def complain(problem: object) -> None:
    print(f"fewshot: {problem}", file=sys.stderr)


class Skipped:
    """Names each file that is passed over, and makes the command end with status 1 if any was."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, *problems: object) -> None:
        for problem in problems:
            complain(problem)
        self.count += len(problems)

    def sift(self, results: Iterable[T | InputError]) -> Iterator[T]:
        for result in results:
            if isinstance(result, InputError):
                self.add(result)
            else:
                yield result

    def exit(self) -> None:
        raise typer.Exit(1 if self.count else 0)


def query_photos(
    paths: Iterable[Path], skipped: Skipped, code_page: str | None = None, leave_out: Iterable[Path] = ()
) -> "Iterator[Photo]":
    """The photos as they are listed, without the files in `leave_out`. Raises at once if there are none."""
    from fewshot.batch.listing import list_photos, location_of
    from fewshot.data.finding import Found

    def listed() -> "Iterator[Photo]":
        found, unwanted = Found(code_page), set(map(location_of, leave_out))
        all_photos = chain.from_iterable(list_photos(path, found) for path in paths)
        for photo in chain(all_photos, [None]):  # the last turn reports what follows the last photo
            skipped.add(*found.problems)
            for name in found.misspelled:
                complain(f"The names in {name} are in an unknown code page, so they may look wrong. See --code-page.")
            found.problems, found.misspelled, found.folders, found.companions = [], [], [], []
            if photo and photo.location not in unwanted:
                yield photo

    photos = listed()
    if (first := next(photos, None)) is None:
        raise InputError("There are no images there.")
    return chain([first], photos)


@contextmanager
def progress_bar(text: str) -> Iterator[Progress]:
    """Yields a function to call with (done, total)."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
    from rich.progress import Progress as Bar

    columns = TextColumn(text, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    # Results on a terminal are drawn above the bar; redirected, they must stay on stdout.
    with Bar(*columns, console=Console(stderr=True, soft_wrap=True), redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(text, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)
