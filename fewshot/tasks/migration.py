"""Earlier versions of task.json, brought up to the next.

Versions 1 and 2 have three lists of photos: `examples`, `queries` and `strangers`. A query that a person labelled is in
two of them, and `vouched` marks an example that was reviewed or a query that was spot-checked.
"""

import itertools
from typing import Any

from fewshot.storage.records import Migration
from fewshot.tasks.contents import photo_ids
from fewshot.tasks.settings import from_version_1

Row = dict[str, Any]


def _to_version_2(record: dict[str, Any]) -> dict[str, Any]:
    empty = {"strangers": [], "descriptions": {}, "history": {"past": [], "future": []}}
    return record | empty | {"settings": from_version_1(record["settings"])}


def _to_version_3(record: dict[str, Any]) -> dict[str, Any]:
    """The same examples and strangers teach, in the same order, and the same parts are classified."""
    photos: dict[str, Row] = {}
    annotations: dict[str, Row] = {}

    def add_photo(row: Row, in_pile: bool) -> str:
        id = next(one for one in photo_ids(row["digest"], row["name"], in_pile) if one not in photos)
        photos[id] = {"digest": row["digest"], "name": row["name"], "in_pile": in_pile, "group": None}
        return id

    def annotation(photo_id: str, row: Row, use: str) -> Row:
        return {
            "photo": photo_id,
            "label": None if use == "marks" else row["label"],
            "use": use,
            "box": row["box"],
            "origin": "person",
            "reviewed": use == "teaches" and bool(row.get("vouched")),
        }

    queries = {add_photo(row, in_pile=True): row for row in record["queries"]}
    query_ids = {(_pixels(row), row["name"]): id for id, row in queries.items()}
    taught = {_pixels(row) for row in record["examples"]}
    strangers = [row for row in record["strangers"] if _pixels(row) not in taught]
    for row in itertools.chain(record["examples"], strangers):
        id = query_ids.pop((_pixels(row), row["name"]), None) or add_photo(row, in_pile=False)
        annotations[id] = annotation(id, row, "teaches")
    taught |= set(map(_pixels, strangers))
    for id, row in queries.items():
        is_checked = row.get("vouched") and _pixels(row) not in taught
        if id not in annotations and (is_checked or row["box"]):
            annotations[id] = annotation(id, row, "checks" if is_checked else "marks")
        if row["label"] is not None and not is_checked:
            annotations[f"{id}-file"] = annotation(id, row, "checks") | {"box": None, "origin": "file"}

    said = (one["label"] for one in annotations.values() if one["origin"] == "person" and one["label"] is not None)
    history = {side: [step[:2] for step in record["history"][side]] for side in ("past", "future")}
    return {
        "about": {"title": record["title"]},
        "settings": record["settings"],
        "classes": {label: record["descriptions"].get(label, "") for label in (*record["classes"], *said)},
        "photos": photos,
        "annotations": annotations,
        "history": history | {"shelved": []},
    }


def _pixels(row: Row) -> tuple[object, ...]:
    return row["digest"], *(row["box"] or ())


def _to_version_4(record: dict[str, Any]) -> dict[str, Any]:
    """Version 3 didn't record how a class or a label was given, so all count as typed and as looked at."""
    return record | {"named_in_checks": {}}


def _unchanged(record: dict[str, Any]) -> dict[str, Any]:
    """Version 4 changed no row that 3 has, and 5 only added kinds of annotation."""
    return record


MIGRATIONS: dict[int, Migration] = {1: _to_version_2, 2: _to_version_3, 3: _to_version_4, 4: _unchanged}
STEP_MIGRATIONS: dict[int, Migration] = {3: _unchanged, 4: _unchanged}
