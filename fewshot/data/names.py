"""Users' names for files and classes, made fit to show and compare."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

Place = tuple[str, ...]  # the folders and the file, inside what the user gave

# What the pages and every export call a photo of no class, a photo with no answer, and the table of answers.
NONE_OF_THESE, UNSORTED, ANSWERS_TABLE = "None of these", "Not classified", "answers.csv"
DIGEST = "sha256"  # the column that tells photos of one name apart; tables before release 0.5 lack it
ORIGINAL_FILE = "original_file"  # the column that only a sorted zip's table has
NO_LABEL = ""  # stands in for the label of a photo that has none, while a data set is being read
_NO_CLASS = {NONE_OF_THESE.casefold(): NONE_OF_THESE, UNSORTED.casefold(): NO_LABEL}


def means_none(label: str) -> bool:
    """Whether a typed or stored label is "none of these", which is an answer and never a class."""
    return clean_label(label).casefold() == NONE_OF_THESE.casefold()


def meant_label(text: str) -> str:
    """What a folder's name or a table's cell stands for: a class, NONE_OF_THESE or NO_LABEL."""
    label = clean_label(text)
    return _NO_CLASS.get(label.casefold(), label)


def is_class(label: str) -> bool:
    """Whether a label from `meant_label` names a class."""
    return label not in (NONE_OF_THESE, NO_LABEL)


def clean_label(text: str) -> str:
    """One spelling for names that look alike: macOS stores accents apart from their letters."""
    return " ".join(unicodedata.normalize("NFC", printable(text)).split()) or "unnamed"


def printable(text: str) -> str:
    """`text` without control characters. Bytes that the file system couldn't decode are spelled out, and so differ."""
    spelled = re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", text)
    return re.sub(r"[\x00-\x1f\x7f]", " ", spelled.encode(errors="replace").decode())


def path_parts(name: str) -> tuple[str, ...]:
    """The folders and file of a name from any system, without those that lead nowhere or upwards."""
    return tuple(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))


def natural(name: str) -> list[tuple[int, str]]:
    """Sorts 2.jpg before 10.jpg."""
    return [(len(part.lstrip("0")) * part.isdigit(), part.lstrip("0")) for part in re.split(r"(\d+)", name)]


def some(names: Iterable[str], most: int = 6) -> str:
    """The first few, for a message."""
    listed = list(names)
    return ", ".join(listed[:most]) + f" and {len(listed) - most:,} more" * (len(listed) > most)


def photo_count(number: int) -> str:
    return "1 photo" if number == 1 else f"{number:,} photos"


def with_counts(labels: Iterable[str], most: int = 12) -> str:
    """Such as "2 classes: cat (3), dog (1)"."""
    counts = Counter(labels)
    listed = some((f"{label} ({count:,})" for label, count in counts.items()), most)
    return f"{len(counts):,} class{'es' * (len(counts) != 1)}" + f": {listed}" * bool(counts)


def near_twins(classes: Iterable[str]) -> list[str]:
    """A hint for each group of classes whose names differ only in case."""
    groups = defaultdict(list)
    for name in dict.fromkeys(classes):
        groups[name.casefold()].append(f"“{name}”")
    return [
        f"{' and '.join(group)} are separate classes. If they are one, give them the same name."
        for group in groups.values()
        if len(group) > 1
    ]
