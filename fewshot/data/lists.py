"""The files that list labels: CSV as miniImageNet's or our own, and EasyFSL's and CloserLookFewShot's JSON."""

import json
from typing import Any, NamedTuple

from fewshot.data.answer_tables import is_answer_table, read_answers
from fewshot.data.csv_rows import read_table
from fewshot.data.names import DIGEST, meant_label
from fewshot.errors import InputError

SUFFIXES = (".csv", ".json")


class Entry(NamedTuple):
    """An image, or a folder of them, as the list spells it."""

    path: str
    label: str  # a class, NONE_OF_THESE or NO_LABEL
    is_folder: bool = False
    remark: str = ""  # for the user, on how its row was read
    digest: str = ""  # of the photo, where our own table gives it


def parse_list(name: str, data: bytes) -> tuple[list[Entry], list[str]]:
    """A list's entries, and a message for each row that was passed over."""
    if not name.lower().endswith(".json"):
        return _from_csv(name, data)
    try:
        return _from_json(name, json.loads(data)), []
    except UnicodeError as error:
        raise InputError(f"{name}: the text is not UTF-8. Save it again as UTF-8.") from error
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{name}: the list is damaged ({error}).") from error


def _from_csv(name: str, data: bytes) -> tuple[list[Entry], list[str]]:
    table = read_table(name, data)
    if is_answer_table(table):
        answers, doubts = read_answers(table)
        listed = [Entry(one.row["file"], one.label, remark=one.remark, digest=one.row[DIGEST]) for one in answers]
        return listed, table.problems + doubts
    entries, problems = [], table.problems
    for row in table.rows:
        if row["file"] and row["label"]:
            entries.append(Entry(row["file"], meant_label(row["label"])))
        elif row["file"] or row["label"]:
            problems.append(f"{name}, line {row.line}: a row needs both a file name and a label.")
    return entries, problems


def _from_json(name: str, record: Any) -> list[Entry]:
    def columns(*keys: str) -> list[list[Any]]:
        lists = [record[key] for key in keys]
        for key, values in zip(keys, lists, strict=True):
            if not isinstance(values, list) or not all(type(value) in (str, int, float) for value in values):
                raise InputError(f"{name}: “{key}” is not a list of names or numbers.")
        if len(lists[0]) != len(lists[-1]):
            raise InputError(f"{name}: “{keys[0]}” has {len(lists[0])} entries but “{keys[-1]}” has {len(lists[-1])}.")
        return lists

    present = record.keys() if isinstance(record, dict) else set()
    if {"class_names", "class_roots"} <= present:
        roots, labels = columns("class_roots", "class_names")
        return [
            Entry(str(root).strip(), meant_label(str(label)), True) for root, label in zip(roots, labels, strict=True)
        ]
    if {"label_names", "image_names", "image_labels"} <= present:
        names = {str(number): meant_label(str(label)) for number, label in enumerate(columns("label_names")[0])}
        paths, numbers = columns("image_names", "image_labels")
        numbers = [str(number).strip().removesuffix(".0") for number in numbers]
        if odd := [number for number in numbers if number not in names]:
            raise InputError(f"{name}: the label {odd[0]} is not a position in “label_names”, counted from 0.")
        return [Entry(str(path).strip(), names[number]) for path, number in zip(paths, numbers, strict=True)]
    raise InputError(
        f"{name}: a JSON list holds “class_names” and “class_roots” (EasyFSL), or “label_names”, “image_names” "
        "and “image_labels” (CloserLookFewShot)."
    )
