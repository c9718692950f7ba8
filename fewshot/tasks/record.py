"""task.json: a task as text, without its photos."""

import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from fewshot.photos.sources import Photo, crop
from fewshot.storage.records import dump_record, parse_record
from fewshot.tasks.history import History, Step
from fewshot.tasks.settings import TaskSettings, from_version_1
from fewshot.tasks.task import Item, Role, Task

VERSION = 2
_HEXADECIMAL = re.compile(r"[0-9a-f]{16,64}")
ROLES: tuple[Role, ...] = ("examples", "queries", "strangers")


def _from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    empty = {"strangers": [], "descriptions": {}, "history": {"past": [], "future": []}}
    return record | empty | {"settings": from_version_1(record["settings"])}


def to_record(task: Task, with_history: bool = False) -> str:
    def row(item: Item) -> dict[str, Any]:
        fields = {"digest": item.photo.digest, "name": item.photo.name, "label": item.label, "box": item.photo.box}
        return fields | {"vouched": True} if item.vouched else fields

    fields: dict[str, Any] = {"title": task.title, "settings": asdict(task.settings), "classes": task.classes}
    fields |= {"descriptions": task.descriptions} | {role: list(map(row, getattr(task, role))) for role in ROLES}
    history = task.history if with_history else History()
    return dump_record("task", VERSION, fields | {"history": history._asdict()}, indent=None)


def from_record(text: bytes, name: str, find: Callable[[str, str], Photo]) -> Task:
    """`find(digest, name)` gives a Photo with that digest. Call it within `reading`, which names what is damaged."""

    def item(row: dict[str, Any]) -> Item:
        photo = find(_hexadecimal(row["digest"]), _text(row["name"]))
        label = None if row["label"] is None else _text(row["label"])
        return Item(photo if row["box"] is None else crop(photo, row["box"]), label, bool(row.get("vouched")))

    def steps(side: str) -> tuple[Step, ...]:
        return tuple(Step(_hexadecimal(id), _text(what), bool(holds)) for id, what, holds in record["history"][side])

    record = parse_record("task", VERSION, text, name, {1: _from_version_1})
    examples, queries, strangers = (list(map(item, record[role])) for role in ROLES)
    classes = list(dict.fromkeys(map(_text, [*record["classes"], *(one.label for one in examples)])))
    descriptions = {label: _text(text) for label, text in record["descriptions"].items()}
    settings, history = TaskSettings(**record["settings"]), History(steps("past"), steps("future"))
    return Task(_text(record["title"]), classes, examples, queries, settings, strangers, descriptions, history=history)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r:.40} is not text")
    return value


def _hexadecimal(value: str) -> str:
    """These become file names."""
    if not _HEXADECIMAL.fullmatch(value):
        raise ValueError("a bad digest")
    return value
