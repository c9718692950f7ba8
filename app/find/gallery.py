"""All the photos with their boxes, filtered by tag and by count."""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import streamlit as st
from cachetools import LRUCache, cached

from common import components, photo_choice, pictures, state, work
from common.text import count, plain, shortened
from fewshot.errors import InputError
from fewshot.finder.pictures import colour_of
from fewshot.finder.things import Thing
from fewshot.photos.decoding import upright_size
from fewshot.photos.sources import WHOLE, Box, Photo
from fewshot.tasks.annotations import TaskPhoto
from find.results import Results

_PAGE = 12
_LISTED_CLASSES = 6


def show(results: Results, opened: TaskPhoto) -> Sequence[TaskPhoto]:
    """Returns the photos that are in sight."""
    things = {held.id: results.things(held.id) for held in results.photos}
    waiting = {held.id for held in results.waiting(results.photos)}
    photos = _filtered(results, things, waiting)
    of_all = f" of {len(results.photos):,}" if len(photos) < len(results.photos) else ""
    total = _summary(results, (thing for held in photos for thing in _counted(results, things[held.id])), True)
    noun = "photo" if len(results.photos) == 1 else "photos"
    st.markdown(f"**{len(photos):,}{of_all} {noun}**" + (f": {plain(total)}" if total else ""))
    tiles_slot, shown = st.container(), pictures.page_of(photos, state.scoped("found_page"), _PAGE)
    pictures.prefetch([held.whole for held in shown])
    tiles = [_tile(results, held, things[held.id], held.id in waiting) | {"isOpen": held is opened} for held in shown]
    with tiles_slot:
        components.mount(
            Path(__file__).with_name("gallery"), {"tiles": tiles}, lambda one: photo_choice.select(one["id"])
        )
    return shown


def _filtered(results: Results, things: dict[str, list[Thing]], waiting: set[str]) -> list[TaskPhoto]:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        tags = st.multiselect("Showing", results.task.classes, placeholder="Anything", **work.kept("showing"))
        about = "Of each class under Showing or, with none there, of all things. 0 at most gives the photos without."
        bound: dict[str, Any] = {"min_value": 0, "value": None, "width": 90, "help": about, "placeholder": "–"}
        least = st.number_input("At least", **bound, **work.kept("at_least"))
        most = st.number_input("At most", **bound, **work.kept("at_most"))
    if not tags and least is None and most is None:
        return results.photos
    least = least if least is not None else int(bool(tags) and most != 0)

    def passes(held: TaskPhoto) -> bool:
        counts = Counter(thing.label for thing in _counted(results, things[held.id]))
        numbers = [counts[tag] for tag in tags] or [counts.total()]
        is_known = held.id not in waiting or bool(counts)
        return is_known and all(least <= number and (most is None or number <= most) for number in numbers)

    return list(filter(passes, results.photos))


def _counted(results: Results, things: list[Thing]) -> Iterable[Thing]:
    """As tags, each class counts once in a photo."""
    return {thing.label: thing for thing in things}.values() if results.only_tags else things


def _summary(results: Results, things: Iterable[Thing], is_total: bool = False) -> str:
    counts = Counter(thing.label for thing in things)
    labels = [label for label in results.task.classes if counts[label]]
    if results.only_tags:
        parts = [f"{label} in {counts[label]:,}" if is_total else label for label in labels]
    else:
        parts = [f"{label} × {counts[label]:,}".replace(" × ", "\u00a0×\u00a0") for label in labels]
    more = [count(len(parts) - _LISTED_CLASSES, "more class", "more classes")] if len(parts) > _LISTED_CLASSES else []
    return ", ".join([*parts[:_LISTED_CLASSES], *more])


def _tile(results: Results, held: TaskPhoto, things: list[Thing], is_waiting: bool) -> dict[str, Any]:
    classes, is_done = results.task.classes, results.is_done(held.id)
    nothing = "…" if is_waiting else "Not found" if is_done or results.finder else ""
    boxed = [one for one in things if not (results.only_tags and one.box == WHOLE)]
    return {
        "id": held.id,
        "src": pictures.url(held.whole),
        "name": held.whole.name,
        "shortName": shortened(held.whole.short_name, 20),
        "boxes": [{"box": _in_square(one.box, held.whole), "colour": colour_of(one.label, classes)} for one in boxed],
        "counts": "Can't be read" if results.error(held.id) else _summary(results, things) or nothing,
        "isDone": is_done,
        "isWaiting": is_waiting,
    }


def _in_square(box: Box, photo: Photo) -> list[float]:
    """A thumbnail is a square with the photo in its middle."""
    shares = _shares_of_square(photo) * 2
    return [0.5 + (edge - 0.5) * share for edge, share in zip(box, shares, strict=True)]


@cached(LRUCache(1024), key=lambda photo: photo.key, lock=threading.Lock())
def _shares_of_square(photo: Photo) -> list[float]:
    try:
        size = upright_size(photo)
    except InputError:  # its file is gone, and its thumbnail grey
        size = 1, 1
    return [side / max(size) for side in size]
