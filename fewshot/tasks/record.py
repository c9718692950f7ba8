"""task.json: a task as tables of text, without its photos."""

import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, get_args

from fewshot.photos.sources import Photo, crop
from fewshot.storage.records import dump_record, parse_record
from fewshot.tasks.annotations import Annotation, Origin, TaskPhoto, Use
from fewshot.tasks.history import History, Step
from fewshot.tasks.migration import MIGRATIONS
from fewshot.tasks.patches import Tables
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task

VERSION = 5
_HEXADECIMAL = re.compile(r"[0-9a-f]{16,64}")
_USES, _ORIGINS = get_args(Use), get_args(Origin)

FindPhoto = Callable[[str, str], Photo]  # from a digest and a name


def to_tables(task: Task) -> Tables:
    photos = {
        id: {"digest": held.whole.digest, "name": held.whole.name, "in_pile": held.in_pile, "group": held.group}
        for id, held in task.photos.items()
    }
    annotations = {
        id: {
            "photo": one.photo_id,
            "label": one.label,
            "use": one.use,
            "box": list(one.box) if one.box else None,
            "origin": one.origin,
            "reviewed": one.is_reviewed,
            **({"thing": True} if one.is_thing else {}),
        }
        for id, one in task.annotations.items()
    }
    return {
        "about": {"title": task.title},
        "settings": {name: value for name, value in asdict(task.settings).items() if value is not None},
        "classes": {label: task.descriptions.get(label, "") for label in task.classes},
        "named_in_checks": {label: True for label in task.classes if label in task.named_in_checks},
        "photos": photos,
        "annotations": annotations,
    }


def from_tables(tables: Tables, find: FindPhoto) -> Task:
    """Checks each value, but not whether the task `is_sound`."""

    def photo(id: str, row: dict[str, Any]) -> TaskPhoto:
        whole = find(_hexadecimal(row["digest"]), _text(row["name"]))
        return TaskPhoto(id, whole, bool(row["in_pile"]), _optional_text(row["group"]))

    def annotation(id: str, row: dict[str, Any]) -> Annotation:
        if row["use"] not in _USES or row["origin"] not in _ORIGINS:
            raise ValueError("an annotation of an unknown kind")
        box = None if row["box"] is None else crop(b"", row["box"]).box
        label = _optional_text(row["label"])
        is_reviewed, is_thing = bool(row["reviewed"]), bool(row.get("thing"))
        return Annotation(id, _text(row["photo"]), label, row["use"], box, row["origin"], is_reviewed, is_thing)

    return Task(
        _text(tables["about"]["title"]),
        TaskSettings(**tables["settings"]),
        list(tables["classes"]),
        {label: text for label, text in tables["classes"].items() if _text(text)},
        {id: photo(id, row) for id, row in tables["photos"].items()},
        {id: annotation(id, row) for id, row in tables["annotations"].items()},
        set(tables["named_in_checks"]),
    )


def to_record(task: Task) -> str:
    """Without its history, so it is equal for tasks that hold the same."""
    return record_of(to_tables(task), History())


def record_of(tables: Tables, history: History) -> str:
    return dump_record("task", VERSION, {**tables, "history": history._asdict()}, indent=None)


def from_record(text: bytes, name: str, find: FindPhoto) -> Task:
    """Of any version. Call it within `reading`, which names what is damaged."""
    record = parse_record("task", VERSION, text, name, MIGRATIONS)
    if not (task := from_tables(record, find)).is_sound():
        raise ValueError("an annotation has no photo or no class")
    lists = (record["history"][side] for side in History._fields)
    task.history = History(*(tuple(Step(_hexadecimal(id), _text(what)) for id, what in steps) for steps in lists))
    return task


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r:.40} is not text")
    return value


def _optional_text(value: object) -> str | None:
    return None if value is None else _text(value)


def _hexadecimal(value: str) -> str:
    """These become file names."""
    if not _HEXADECIMAL.fullmatch(value):
        raise ValueError("a bad digest")
    return value
