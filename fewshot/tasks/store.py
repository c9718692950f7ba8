"""The stored tasks, and their histories.

A change is made to the task as it is on disk at that moment, under a lock, so two writers never lose each other's work.
"""

import re
import secrets
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from filelock import Timeout

from fewshot.data.names import some
from fewshot.errors import InputError
from fewshot.storage.files import patiently
from fewshot.storage.places import home
from fewshot.tasks.folder import RECORD, TaskFolder
from fewshot.tasks.history import History, Step
from fewshot.tasks.patches import ConflictError, Tables, difference, inverse, patched
from fewshot.tasks.record import from_tables, to_tables
from fewshot.tasks.task import Task

ID_LENGTH = 24

Naming = str | Callable[[Task, Task], str]  # a change's name, or a function of the task before and after it


class Listing(NamedTuple):
    id: str
    title: str
    changed: float
    task: Task | None  # None if it can't be read


def new_id() -> str:
    """One that can't be guessed."""
    return secrets.token_hex(ID_LENGTH // 2)


def create(task: Task, task_id: str | None = None) -> Task:
    """Store a copy. Under an id that is taken, the task that has it is returned as it is."""
    folder = _folder(task_id or new_id())
    sweep()
    with folder.locked():
        if not folder.record.exists():
            try:
                folder.write(to_tables(task), History(), (held.whole for held in task.photos.values()))
            except BaseException:
                shutil.rmtree(folder.path, ignore_errors=True)
                raise
    return folder.read()


def load(task_id: str) -> Task:
    """The caller's own copy."""
    return _existing(task_id).read()


@contextmanager
def edit(task_id: str, what: Naming = "A change", seen: Task | None = None) -> Iterator[Task]:
    """Yield the task as it is now, and store it unless the block raises. `what` names the change in its history.

    `seen` is the task as the person who makes the change last saw it. A change that would replace or remove an
    annotation which they haven't seen raises InputError.
    """
    with _opened(task_id) as (folder, before):
        yield (task := before.copy())
        tables = to_tables(task)
        if patch := difference(to_tables(before), tables):
            if seen:
                _check_seen(seen, before, task)
            step = Step(secrets.token_hex(8), what if isinstance(what, str) else what(before, task))
            folder.write_patch(step, patch)
            folder.write(tables, before.history.after(step), (held.whole for held in task.photos.values()))


def undo(task_id: str, *step_ids: str) -> None:
    """Take back just these steps, the latest first. One that is undone already is left at that.

    Later steps stay. If one of them builds on what would be taken back, nothing is, and InputError says so.
    """
    with _opened(task_id) as (folder, task):
        tables, history = to_tables(task), task.history
        named = _named_steps(history, step_ids)
        for step in [one for one in reversed(history.past) if one in named]:
            tables = _without(folder, tables, step, history.past[history.past.index(step) + 1 :])
            history = history.undone(step)
        if history != task.history:
            folder.write(tables, history)


def redo(task_id: str, step_id: str) -> None:
    """Make a step that was undone again, or raise InputError if it no longer fits the task."""
    with _opened(task_id) as (folder, task):
        (step,) = _named_steps(task.history, [step_id])
        if step not in task.history.past:
            try:
                tables = _with(folder, to_tables(task), step)
            except ConflictError:
                raise InputError(f"The task has changed since, so “{step.what}” can't be made again.") from None
            folder.write(tables, task.history.after(step))


def forget_history(task_id: str, seen: History | None = None) -> None:
    """And with it the photos that were removed. It raises InputError if there are other steps than those `seen`."""
    with _opened(task_id) as (folder, task):
        if seen and task.history.steps() and task.history != seen:
            raise InputError("The task has changed in another tab, so its history was kept.")
        folder.write(to_tables(task), History())


def delete(task_id: str) -> None:
    if (folder := _folder(task_id)).path.exists():
        with folder.locked():
            patiently(lambda: folder.record.unlink(missing_ok=True))
        folder.erase()


def sweep() -> None:
    """Erase what a kill left of a task that was being made or deleted."""
    for folder in map(TaskFolder, (home() / "tasks").glob("*/")):
        with suppress(Timeout, OSError):
            if not folder.record.exists() and folder.images.exists():
                with folder.lock(timeout=0):
                    is_remnant = not folder.record.exists()
                if is_remnant:
                    folder.erase()


def list_tasks() -> list[Listing]:
    """Newest first. One that can't be read is listed too, so that it can be seen and deleted."""
    sweep()
    listings = []
    for path in (home() / "tasks").glob(f"*/{RECORD}"):
        with suppress(FileNotFoundError):
            changed, task_id = path.stat().st_mtime, path.parent.name
            try:
                listings.append(Listing(task_id, (task := load(task_id)).title, changed, task))
            except InputError:
                listings.append(Listing(task_id, "A task that can't be read", changed, None))
    return sorted(listings, key=lambda listing: -listing.changed)


def _folder(task_id: str) -> TaskFolder:
    if not re.fullmatch(f"[0-9a-f]{{{ID_LENGTH}}}", task_id):
        raise InputError("There is no such task.")
    return TaskFolder(home() / "tasks" / task_id)


def _existing(task_id: str) -> TaskFolder:
    if not (folder := _folder(task_id)).record.exists():
        raise InputError("That task no longer exists.")
    return folder


@contextmanager
def _opened(task_id: str) -> Iterator[tuple[TaskFolder, Task]]:
    """The task's folder, locked, and the task as it is now."""
    with (folder := _existing(task_id)).locked():
        task = load(task_id)
        folder.upgrade_history(task)
        yield folder, task


def _check_seen(seen: Task, before: Task, after: Task) -> None:
    unseen = {
        before.photos[old.photo_id].whole.short_name
        for id, old in before.annotations.items()
        if old != after.annotations.get(id) and old != seen.annotations.get(id)
    }
    if unseen:
        raise InputError(
            f"Nothing was changed, because another tab has changed {some(sorted(unseen), 3)} meanwhile. "
            "This page shows that now."
        )


def _named_steps(history: History, ids: Collection[str]) -> list[Step]:
    found = [step for step in history.steps() if step.id in ids]
    if len(found) < len(set(ids)):
        raise InputError("The task has changed in another tab, and that step is no longer in its history.")
    return found


def _without(folder: TaskFolder, tables: Tables, step: Step, later: tuple[Step, ...]) -> Tables:
    """The task as it would be if `step` had never been made: go back to before it, and make the later ones again."""
    for one in reversed((step, *later)):
        tables = patched(tables, inverse(folder.read_patch(one)))
    for one in later:
        try:
            tables = _with(folder, tables, one)
        except ConflictError:
            raise InputError(
                f"The task has changed since “{step.what}”, and “{one.what}” builds on it. Nothing was undone."
            ) from None
    return tables


def _with(folder: TaskFolder, tables: Tables, step: Step) -> Tables:
    """The task after a step that was made on another state of it. Raises ConflictError if it doesn't fit this one."""
    tables = patched(tables, folder.read_patch(step))
    task = from_tables(tables, folder.find)
    if not task.is_sound() or task.contradiction():
        raise ConflictError
    return tables
