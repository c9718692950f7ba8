"""Users' text stays text: Streamlit reads most strings as Markdown, and Plotly reads them as HTML."""

import html
import re
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fewshot.errors import FewshotError


def plain(value: object) -> str:
    """For anything that renders Markdown: labels, captions, alerts, tooltips."""
    # Emoji codes and bare links are found after escapes are read, so an invisible joiner breaks them.
    broken = re.sub(r"(?i)(?<=:)(?=\S)|(?=@)|(?<=www)(?=\.)", "\u2060", " ".join(str(value).split()))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", broken)


def chart_text(value: object) -> str:
    """For Plotly's names, ticks and hover texts."""
    return html.escape(str(value), quote=False).replace("%", "&#37;").replace("$", "&#36;")


def count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def percent(share: float) -> str:
    """Never rounds up to certainty."""
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def page_head(title: str, about: str) -> DeltaGenerator:
    """Draws a page's title, and returns the place for buttons: beside it, or under it on a phone."""
    left, right = st.columns([3, 2], vertical_alignment="center")
    with left.container(gap=None):
        st.title(title)
        st.caption(about)
    return right.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center")


def show_error(error: object) -> None:
    st.error(plain(error), icon=":material/error:")


def note(*messages: object) -> None:
    """Keep warnings for the bar at the bottom of the window, across a rerun, until they are dismissed."""
    st.session_state["notes"] = list(dict.fromkeys([*st.session_state.get("notes", []), *map(str, messages)]))


def dismiss_notes() -> None:
    st.session_state.pop("notes", None)


@contextmanager
def noting() -> Iterator[None]:
    """For callbacks and dialogs: turn a user's error into a note."""
    try:
        yield
    except FewshotError as error:
        note(error)


def note_once(message: str) -> None:
    if message not in (said := st.session_state.setdefault("said", set())):
        said.add(message)
        note(message)


def shortened(name: str, most: int = 28) -> str:
    """File names differ at their end, so the middle goes."""
    return name if len(name) <= most else f"{name[: most // 3]}…{name[-(most - most // 3 - 1) :]}"
