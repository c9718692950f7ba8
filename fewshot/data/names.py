"""Users' names for files and classes, made fit to show and compare."""

import re
import unicodedata


def clean_label(text: str) -> str:
    """One spelling for names that look alike: macOS stores accents apart from their letters."""
    return " ".join(unicodedata.normalize("NFC", printable(text)).split()) or "unnamed"


def printable(text: str) -> str:
    """`text` without control characters, or bytes that the file system couldn't decode."""
    return re.sub(r"[\x00-\x1f\x7f]", " ", text.encode(errors="replace").decode())


def path_parts(name: str) -> tuple[str, ...]:
    """The folders and file of a name from any system, without those that lead nowhere or upwards."""
    return tuple(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))
