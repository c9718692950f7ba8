"""Saying which part of a photo counts. Imported only once the model has loaded."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import streamlit as st

from common import components, encoders, fitted, outlines, pictures, state, text
from common.mirror import mirror
from common.text import count, plain, shortened
from fewshot.classifier.answers import Answer
from fewshot.outlines.candidates import MOST, Candidates, Vertices
from fewshot.photos.sources import WHOLE, Box, crop
from fewshot.simplex.drawing import COLOURS
from fewshot.simplex.objects import FoundObject
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task

_NAMED_CHANGES = 8


def answers_now() -> dict[str, str]:
    """The model's answer for each query that no person has labelled, by its id."""
    pairs = zip(state.task().queries, fitted.outcomes()[1], strict=True)
    return {item.id: one.answer.shown for item, one in pairs if isinstance(one.answer, Answer) and not one.is_labelled}


class Chooser:
    def __init__(self, item: Item) -> None:
        self.item, self.whole = item, crop(item.photo, None)
        self.encoder = encoders.current()
        self.before, self.by_name = answers_now(), self._picked_by_name()
        self.part = None if item.photo.box == WHOLE else item.photo.box or self.by_name

    @cached_property
    def found(self) -> Candidates | Vertices:
        """An encoder that needs no download keeps to its own vertices."""
        return outlines.candidates(self.whole, may_download=self.encoder.network.reads_regions)

    def show_photo(self, objects: Sequence[FoundObject]) -> None:
        picture = pictures.large(self.whole)
        data = {
            "id": self.item.id,
            "src": pictures.url(self.whole, pictures.LARGE),
            "name": self.whole.name,
            "aspect": picture.width / picture.height,
            "objects": [{"box": one.box, "colour": colour} for one, colour in zip(objects, COLOURS, strict=False)],
            "chosen": self.part,
        }
        components.mount(Path(__file__).with_name("box"), data, self._act)

    def show_choices(self) -> None:
        st.subheader("Which part counts?")
        st.caption("Click a thing in the photo, drag a box around it, or take one of these.")
        id, asked_for = st.session_state.get("boxes_asked_for", (None, []))
        asked_for = asked_for if id == self.item.id else []
        offered = list(dict.fromkeys([*asked_for, *self.found.best()]))[:MOST]  # its spinner must not take a cell
        with st.grid(6, min_column_width=64, gap="xsmall"):
            for number, box in enumerate(offered):
                with st.container(gap="xxsmall", key=f"candidate_{number}"):
                    pictures.show(part := crop(self.whole, box))
                    is_chosen = part.box == self.item.photo.box
                    st.button(
                        "✓" if is_chosen else "Use",
                        key=f"use_{part.key}",
                        type="primary" if is_chosen else "secondary",
                        width="stretch",
                        size="small",
                        on_click=self.choose,
                        args=(box,),
                    )
        if self.encoder.network.reads_text and isinstance(self.found, Candidates):
            typed = st.session_state.setdefault("typed_things", {}).get(self.item.id, "")
            kept = mirror(f"thing_{self.item.id}", typed, self._name)
            st.text_input("Or type what it is", placeholder="cup", max_chars=100, **kept)
            if st.session_state.get("not_found") == (self.item.id, typed):
                st.warning(f"“{plain(typed.strip())}” was not found in this photo.", icon=":material/search_off:")
        if self.part:
            with st.container(horizontal=True, vertical_alignment="center"):
                picked = f"The name “{plain(self.item.label)}” picked the bright part, and only that counts."
                st.caption(picked if self.by_name else "Only the bright part counts now.", width="content")
                st.button("Use the whole photo", on_click=self.choose, args=(WHOLE,))
        elif self.item.photo.box == WHOLE:
            st.caption("The whole photo counts.")
        self._show_changes()

    def choose(self, box: Box) -> None:
        version = state.version()
        st.session_state.pop("not_found", None)
        what = f"Chose {'the whole' if box == WHOLE else 'a part'} of {self.whole.short_name}"
        state.apply(what, Task.choose_object, self.item, box)
        if state.version() != version:
            st.session_state["answers_before"] = state.version(), self.before

    def _act(self, action: dict[str, Any]) -> None:
        if action["id"] != self.item.id:
            return
        if "box" in action:
            self.choose(tuple(action["box"]))
        elif boxes := self.found.at(*action["point"]):
            self._choose_first(boxes)

    def _choose_first(self, boxes: list[Box]) -> None:
        """The others are offered before the usual candidates."""
        st.session_state["boxes_asked_for"] = self.item.id, boxes
        self.choose(boxes[0])

    def _name(self, typed: str) -> None:
        st.session_state["typed_things"][self.item.id] = typed
        if (name := typed.strip()) and isinstance(self.found, Candidates):
            with text.noting():
                if boxes := self.found.named(self.encoder, name):
                    self._choose_first(boxes)
                else:
                    st.session_state["not_found"] = self.item.id, typed

    def _picked_by_name(self) -> Box | None:
        if not self.item.is_example or not fitted.can_classify():
            return None
        keys = [example.photo.key for example in state.task().examples]
        return fitted.classifier().picked_boxes_[keys.index(self.item.photo.key)]

    def _show_changes(self) -> None:
        if self.item.id in self.before:
            st.markdown(f"Its answer: **{plain(self.before[self.item.id])}**")
        version, before = st.session_state.get("answers_before", (None, None))
        if before and version == state.version():
            changed = [
                (item.photo.name, before[item.id], self.before[item.id])
                for item in state.task().queries
                if item.id in before and item.id in self.before and before[item.id] != self.before[item.id]
            ]
            lines = [f"- {plain(shortened(name))}: {plain(was)} → **{plain(now)}**" for name, was, now in changed]
            more = [f"- and {len(lines) - _NAMED_CHANGES:,} more"] * (len(lines) > _NAMED_CHANGES)
            (st.info if lines else st.caption)(
                "\n".join([f"{count(len(lines), 'answer')} changed.", *lines[:_NAMED_CHANGES], *more])
            )
