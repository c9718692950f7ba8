"""Class names as the sentences that a text half reads."""

import re
from typing import Any


def sentence(label: Any, description: str | None = None) -> str:
    """What the text half reads for a class."""
    words = " ".join(re.sub(r"[_-]", " ", description or (label if isinstance(label, str) else "")).split())
    if not words or re.match(r"(?i)(an? |the )?(photo|picture|image)\b", words):
        return words or "a photo"
    return f"a photo of {words}" if re.match(r"(?i)(an?|the|some) ", words) else f"a photo of a {words}"


def could_be_name(label: Any) -> bool:
    return isinstance(label, str) and any(map(str.isalpha, label))
