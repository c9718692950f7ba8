"""A box to choose or type a class in. Streamlit's own would make a new class of a name that is only half typed."""

from collections.abc import Callable, Sequence
from pathlib import Path

from common import components


def show(
    label: str,
    classes: Sequence[str],
    choose: Callable[[str | None, bool], object],
    key: str,
    chosen: str | None = None,
) -> None:
    """`choose` gets the class, or None for "none of these", and whether it is new. `chosen` stays on show."""
    data = {"label": label, "classes": list(classes), "chosen": chosen}
    components.mount(Path(__file__).with_suffix(""), data, lambda choice: choose(choice["label"], choice["isNew"]), key)
