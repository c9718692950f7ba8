"""Class names as people type them or keep them in a text file.

There is a name on each line, or one line of names between commas. A colon and a space after a name start its
description. Quotes keep a name or a description whole. A line that starts with "# " is a comment.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fewshot.data.finding import path_fault
from fewshot.data.names import clean_label, means_none, printable
from fewshot.errors import InputError

MAX_LIST_BYTES = 2**20
MAX_NAME_LENGTH, MAX_DESCRIPTION_LENGTH = 200, 1_000  # characters

_SEPARATORS = ",;\t，；、､،؛"  # with the Chinese, Japanese and Arabic ones
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)])\s+")
_COMMENT = re.compile(r"#+(?:\s|$)|#[^\w\s]")
_COLON = r":(?:\s|$)"
_QUOTED = rf"""(?:"((?:[^"]|"")*+)"|[“„]([^“”]*+)[”“])\s*?(?=[{_SEPARATORS}]|{_COLON}|$)"""
# A comma is part of the text inside brackets, as in "bolt (M4, zinc)", and inside a number, as in "milk 1,5%".
_PLAIN = rf"(?:\([^()]*+\)|(?<![\w,])\d++,\d++(?!,\d)|(?!{_COLON})[^{_SEPARATORS}])*+"
_PIECE = re.compile(rf"\s*+(?:{_QUOTED}|({_PLAIN}))({_COLON}|[{_SEPARATORS}]|$)")
_LAST_OF_SENTENCE = re.compile(r', (?:and|or) ([^,:"“”()]+?)\.?$')  # as in "hat, shirt, and shoes."
_SHOWN_LENGTH = 40  # of a name in a message


class _Item(NamedTuple):
    """What lies between two commas."""

    name: str
    description: str | None  # None where there is no colon


def parse_names(text: str) -> dict[str, str]:
    """Each name with its description, or with itself. Raises InputError where the text could be meant in two ways."""
    if len(text) > MAX_LIST_BYTES:
        raise InputError(f"A list of names is at most {MAX_LIST_BYTES >> 20} MB.")
    lines = [line.strip() for line in text.splitlines() if line.strip(f" {_SEPARATORS}").strip()]
    listed = [line for line in lines if not _is_comment(line)]
    if lines and not listed:
        raise InputError(
            f"{_shown(lines[0])} is a comment, since it starts with “#”. If it is a name, put it in quotes."
        )
    # A list that was wrapped has a comma at the end of every line but the last.
    is_run_on = all(line.endswith(tuple(_SEPARATORS)) for line in listed[:-1])
    names: dict[str, str] = {}
    for line in listed:
        for name, description in _names_on(line, is_alone=len(listed) == 1, is_run_on=is_run_on):
            _add(names, name, description)
    return names


def read_names(path: Path) -> dict[str, str]:
    """The same from a UTF-8 file, which must hold at least one name."""
    name = printable(str(path))
    try:
        if path.stat().st_size > MAX_LIST_BYTES:
            raise InputError(f"{name}: a list of names is at most {MAX_LIST_BYTES >> 20} MB.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(path_fault(path, error)) from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{name}: the text is not UTF-8. Save it again as UTF-8.")
    try:
        names = parse_names(text)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    if not names:
        raise InputError(f"{name}: there are no names in it. Write one on each line.")
    return names


def _is_comment(line: str) -> bool:
    """A number after "#" makes a name, as in "#1 Phillips"."""
    if re.match(r"#\s+\d|#[^\W\d]", line):
        raise InputError(
            f"{_shown(line)} could be a name or a comment. Put a name in quotes, or start a comment with “## ”."
        )
    return bool(_COMMENT.match(line))


def _names_on(line: str, is_alone: bool, is_run_on: bool) -> list[tuple[str, str]]:
    """The names on one line, each with its description or with itself."""
    if is_alone and re.fullmatch(r"\d+,\d+", line):  # two classes, since one number would be no list
        return [(number, number) for number in line.split(",")]
    items = list(_items(_LAST_OF_SENTENCE.sub(r", \1", line) if is_alone else line))
    described = [item.description is not None for item in items]
    if any(item.description == "" for item in items):
        raise InputError(f"{_shown(line)} could be a heading or a class. Start a heading with “# ”, or drop the colon.")
    if len(items) > 1 and described[0] and not any(described[1:]) and not is_alone:
        return [(items[0].name, _description_on(line))]
    if described != sorted(described):
        raise InputError(
            f"In {_shown(line)}, what follows a comma could be a class or more of a description. "
            'Put the description in quotes, as in cap: "a red, round hat", or write the names without one first.'
        )
    if len(items) > 1 and not is_run_on and not all(described):
        raise InputError(
            f"{_shown(line)} could be one name or {len(items):,}. Write one name on each line, "
            "and put a name in quotes if it holds a comma, a semicolon or a tab."
        )
    return [(item.name, item.description or item.name) for item in items]


def _items(line: str) -> Iterator[_Item]:
    """The line, cut at its commas. Only an item's first colon starts a description."""
    pieces: list[str] = []
    for found in _PIECE.finditer(_BULLET.sub("", line)):
        straight, curly, plain, end = found.groups()
        if plain is not None:
            pieces.append(plain.strip() if pieces else _BULLET.sub("", plain.strip()))
        else:
            pieces.append(curly if straight is None else straight.replace('""', '"'))
        if not end.startswith(":"):
            if any(piece.strip() for piece in pieces):
                yield _Item(pieces[0], ": ".join(pieces[1:]) if len(pieces) > 1 else None)
            pieces = []


def _description_on(line: str) -> str:
    """All that follows the name, commas included."""
    name = _PIECE.match(line := _BULLET.sub("", line))
    return line[name.end() if name else 0 :].strip(f" {_SEPARATORS}")


def _add(names: dict[str, str], name: str, description: str) -> None:
    if not name.strip():
        raise InputError(f"The description {_shown(description)} has no name before its colon.")
    name, description = clean_label(name), clean_label(description)
    for kind, value, limit in (("name", name, MAX_NAME_LENGTH), ("description", description, MAX_DESCRIPTION_LENGTH)):
        if len(value) > limit:
            raise InputError(f"{_shown(value)} has {len(value):,} characters, over the limit of {limit:,} a {kind}.")
    if means_none(name):
        return
    earlier = names.get(name, name)
    if earlier == name:
        names[name] = description
    elif description not in (name, earlier):
        raise InputError(
            f"{_shown(name)} is described both as {_shown(earlier)} and as {_shown(description)}. Keep one "
            f'description or, if these are two classes, put each whole name in quotes, as in "fruit: apple".'
        )


def _shown(text: str) -> str:
    return f"“{printable(text[:_SHOWN_LENGTH])}{'…' if len(text) > _SHOWN_LENGTH else ''}”"
