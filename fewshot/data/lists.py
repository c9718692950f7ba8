"""The files that list a benchmark's split: miniImageNet's CSV, and EasyFSL's and CloserLookFewShot's JSON."""

import csv
import io
import json
import re
from typing import Any, NamedTuple

from fewshot.data.names import clean_label
from fewshot.errors import InputError

SUFFIXES = (".csv", ".json")

_FILE_COLUMNS = ("filename", "imagename", "file", "image", "path")
_LABEL_COLUMNS = ("label", "classname", "class")
_HEADER_WITHIN = 20  # rows


class Entry(NamedTuple):
    """An image, or a folder of them, as the list spells it."""

    path: str
    label: str
    is_folder: bool = False


def parse_list(name: str, data: bytes) -> tuple[list[Entry], list[str]]:
    """A list's entries, and a message for each row that was passed over."""
    try:
        if name.lower().endswith(".json"):
            return _from_json(name, json.loads(data)), []
        return _from_csv(name, data.decode("utf-8-sig"))
    except UnicodeError as error:
        raise InputError(f"{name}: the text is not UTF-8. Save it again as UTF-8.") from error
    except (json.JSONDecodeError, csv.Error, RecursionError) as error:
        raise InputError(f"{name}: the list is damaged ({error}).") from error


def _from_csv(name: str, text: str) -> tuple[list[Entry], list[str]]:
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        for _, header in zip(range(_HEADER_WITHIN), rows, strict=False):
            titles = [re.sub(r"[\W_]", "", title).lower() for title in header]
            files, labels = (
                [titles.index(t) for t in known if t in titles] for known in (_FILE_COLUMNS, _LABEL_COLUMNS)
            )
            if not (files and labels):
                continue
            entries, problems, width = [], [], max(at for at, title in enumerate(header, 1) if title.strip())
            for row in rows:
                path, label = (row[at].strip() if at < len(row) else "" for at in (files[0], labels[0]))
                if any(cell.strip() for cell in row[width:]):
                    problems.append(
                        f"{name}, line {rows.line_num}: the row has more cells than the header, so it was left out. "
                        f"Put quotes around a name that holds “{delimiter}”."
                    )
                elif path and label and row != header:
                    entries.append(Entry(path, clean_label(label)))
                elif bool(path) != bool(label):
                    problems.append(f"{name}, line {rows.line_num}: a row needs both a file name and a label.")
            return entries, problems
    raise InputError(f"{name}: there is no header row that names the columns, such as “filename,label”.")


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
            Entry(str(root).strip(), clean_label(str(label)), True) for root, label in zip(roots, labels, strict=True)
        ]
    if {"label_names", "image_names", "image_labels"} <= present:
        names = {str(number): clean_label(str(label)) for number, label in enumerate(columns("label_names")[0])}
        paths, numbers = columns("image_names", "image_labels")
        numbers = [str(number).strip().removesuffix(".0") for number in numbers]
        if odd := [number for number in numbers if number not in names]:
            raise InputError(f"{name}: the label {odd[0]} is not a position in “label_names”, counted from 0.")
        return [Entry(str(path).strip(), names[number]) for path, number in zip(paths, numbers, strict=True)]
    raise InputError(
        f"{name}: a JSON list holds “class_names” and “class_roots” (EasyFSL), or “label_names”, “image_names” "
        "and “image_labels” (CloserLookFewShot)."
    )
