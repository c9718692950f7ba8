"""The open photo, in which boxes are added, moved, named and refused.

Its actions wait in a queue for the body of the next run, where a click's outline can be made under a spinner.
"""

from pathlib import Path
from typing import Any

import streamlit as st

from common import components, links, outlines, photo_choice, pictures, state, text, work
from common.text import count
from fewshot.errors import InputError
from fewshot.finder.pictures import colour_of
from fewshot.finder.things import Thing
from fewshot.photos.sources import Box, crop
from fewshot.tasks.annotations import TaskPhoto
from find.results import Results

_SIDE = 1600  # of the picture, which can be zoomed


def take_actions() -> None:
    """An action leaves the queue only when it has been stored."""
    if not (queue := _queue()):
        return
    while queue:
        if queue[0]["do"] == "why":
            action = queue.pop(0)
            links.box_to_saliency(action["id"], action["box"])
        with text.noting():
            _carry_out(queue[0])
        queue.pop(0)
    st.rerun()


def show(results: Results, held: TaskPhoto) -> None:
    task, picture = state.task(), pictures.large(held.whole, _SIDE)
    clicked_in, sizes = st.session_state.get("sizes_at_click", (None, []))
    data = {
        "id": held.id,
        "src": pictures.url(held.whole, _SIDE),
        "name": held.whole.name,
        "aspect": picture.width / picture.height,
        "classes": [{"label": label, "colour": colour_of(label, task.classes)} for label in task.classes],
        "things": list(map(Thing._asdict, results.boxes(held.id))),
        "sizes": sizes if clicked_in == held.id else [],
        "isDone": results.is_done(held.id),
        "isTouched": held.id in task.things or held.id in task.completed,
        "isWaiting": bool(results.waiting([held], are_tags=False)) and not results.is_stopped,
        "canExplain": bool(results.finder and results.finder.classifier_),
    }
    components.mount(Path(__file__).with_name("editor"), data, _queue().append)


def prepare(results: Results, held: TaskPhoto) -> None:
    """While a person looks at the photo, read it for the next fit and, if they mark by clicks, for the first click."""
    if results.finder and not results.is_done(held.id) and not results.error(held.id):
        results.finder.read_ahead(held.whole, work.give_way)
    if "sizes_at_click" in st.session_state and not st.session_state.get("has_no_outlines"):
        outlines.prepare(outlines.candidates(held.whole))


def _queue() -> list[dict[str, Any]]:
    return st.session_state.setdefault(state.scoped("find_actions"), [])


def _carry_out(action: dict[str, Any]) -> None:
    if (held := state.task().photos.get(action["id"])) is None:
        raise InputError("That photo has been removed meanwhile, so nothing was changed.")
    name, label = held.whole.short_name, action.get("label")
    if action["do"] == "done":
        with state.editing(f"Accepted the boxes of {name} ({count(action['count'], 'thing')})") as task:
            task.complete_photo(held.id, action["accepted"], action["classes"])
        st.session_state["wants_next_photo"] = True
    elif action["do"] == "clear":
        with state.editing(f"Took back the boxes of {name}") as task:
            task.clear_things(held.id)
    else:
        box = _clicked(held, action["point"], action["view"]) if "point" in action else action["box"]
        verb = "Changed a box" if action.get("old") else "Deleted a box" if label is None else f"Boxed one {label}"
        with state.editing(f"{verb} in {name}") as task:
            task.box_thing(held.id, box, label, action.get("old"))


def _clicked(held: TaskPhoto, point: list[float], view: list[float]) -> Box:
    """The box for a click. In a zoomed photo only the `view` is read, so that small things are outlined well."""
    part = crop(held.whole, view)
    x, y = ((at - low) / (high - low) for at, low, high in zip(point, view, view[2:], strict=False))
    boxes = [crop(held.whole, crop(part, box).box).box for box in outlines.candidates(part).at(x, y)]
    if not boxes or boxes[0] is None:
        raise InputError("Nothing was found at that point. Drag a box around the thing.")
    st.session_state["sizes_at_click"] = held.id, boxes
    return boxes[0]


def open_next(results: Results) -> None:
    if ids := results.to_check():
        photo_choice.select(ids[0])
