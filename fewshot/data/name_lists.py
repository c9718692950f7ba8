"""Class names as people type them or keep them in a text file."""

import csv
import re
from pathlib import Path

from fewshot.data.finding import path_fault
from fewshot.data.names import clean_label, printable
from fewshot.errors import InputError

_MOST_BYTES = 2**20
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")


def parse_names(text: str) -> dict[str, str]:
    """Each name with its description, or with itself. One a line, as "name" or "name: description"; or one line of
    names between commas.
    """
    lines = [_BULLET.sub("", line).strip(" \t,;") for line in text.splitlines()]
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    if len(lines) == 1 and ": " not in lines[0]:
        cells = csv.reader([re.sub("[;，、\t]", ",", lines[0])], skipinitialspace=True)
        lines = [cell for cell in next(cells) if cell.strip()]
    pairs = (line.strip().strip('"').partition(": ") for line in lines)
    return {clean_label(name): clean_label(description or name) for name, _, description in pairs}


def read_names(path: Path) -> dict[str, str]:
    name = printable(str(path))
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{name}: a list of names is at most {_MOST_BYTES >> 20} MB.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(path_fault(path, error)) from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{name}: the text is not UTF-8. Save it again as UTF-8.")
    if not (names := parse_names(text)):
        raise InputError(f"{name}: there are no names in it. Write one on each line.")
    return names
