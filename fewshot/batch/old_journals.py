"""What is needed to take over a journal of an earlier version. Version 1 knew a photo only by its path as typed.

Their fingerprints say whether a classifier skipped its larger backbone for easy photos, and either is accepted.
"""

import json
from collections.abc import Iterator
from itertools import product
from typing import Any

from fewshot.batch.database import Database
from fewshot.classifier.model import Model
from fewshot.photos.sources import content_digest

_SETTINGS = ("metric", "top_m", "refine", "keep", "simplex", "use_names", "learning")
_COLUMNS = (
    *("file", "label", "confidence", "known", "runner_up", "runner_up_confidence", "closest_example"),
    *("answer", "labelled_by", "score"),
)


def fingerprints(model: Model) -> dict[int, Iterator[str]]:
    """By a journal's version, each fingerprint that it may hold for this classifier."""
    return {1: fingerprints_1(model), 2: fingerprints_2(model)}


def fingerprints_1(model: Model) -> Iterator[str]:
    """Each fingerprint that version 1 may hold for this classifier.

    It was the digest of a `repr`, which is spelled out here. That differed between a fitted classifier and a loaded
    one, and between no descriptions and empty ones.
    """
    checkpoint, settings, learnt = model.snapshot()
    encoder = checkpoint.fingerprint() if checkpoint else None
    arguments = ", ".join(f"{name}={settings[name]!r}" for name in _SETTINGS)
    described = dict(settings["descriptions"])
    for descriptions, shortcut in product((described, described or None), ("", ", 'shortcut'")):
        made_of = f"({encoder!r}, TaskSettings(encoder='', {arguments}), {descriptions!r}{shortcut})"
        for sources in (learnt.photo_keys, learnt.features_digest()):
            yield content_digest(f"({made_of}, {learnt.labels!r}, {sources!r})".encode())


def fingerprints_2(model: Model) -> Iterator[str]:
    """Each fingerprint that version 2 may hold for this classifier."""
    saved = model.snapshot()
    settings = {name: saved.settings[name] for name in (*_SETTINGS, "descriptions")}
    for shortcut in (False, True):
        yield saved.digest_with(settings | {"shortcut": shortcut})


def take_records(database: Database) -> Iterator[dict[str, Any]]:
    """The rows of version 1, in order. Their table is dropped after the last."""
    for (values,) in database.stream("SELECT record FROM answers ORDER BY rowid"):
        yield dict(zip(_COLUMNS, json.loads(values), strict=True))
    database.run("DROP TABLE answers")
