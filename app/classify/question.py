"""The Classify page's questions: those that teach most, and those drawn at random to say how right the rest is."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import streamlit as st

from common import components, fitted, pictures, state, teaching, text
from common.photo_choice import photo_id
from common.text import count
from fewshot.classifier.answers import Answer
from fewshot.data.names import NONE_OF_THESE
from fewshot.pile.spot_check import SpotCheck, next_to_check, spot_check
from fewshot.tasks import store as task_store
from fewshot.tasks.task import Item, Task

_CHOICES, _PICTURES = 5, 2
_ENOUGH = 30  # photos in a spot check, below which its interval says little


def what_next() -> None:
    (pile, rows), task = fitted.pile(), state.task()
    skipped: set[tuple[str, str]] = st.session_state.setdefault("skipped", set())
    pile.skipped = {
        index for index, row in enumerate(rows) if task.queries[row].vouched or task.queries[row].id in skipped
    }
    done = f"You have labelled {len(pile.given):,} of {count(len(pile), 'photo')}."
    st.caption(f"{done} These are the photos that teach most. **Spot check** tells you when to stop.")
    if not (suggested := pile.suggest()):
        st.success("There is nothing left to ask.", icon=":material/check_circle:")
        if skipped:
            st.button("Ask about the skipped photos", on_click=skipped.clear)
        return
    items = [task.queries[rows[index]] for index in pile.copies(suggested[0])]
    likely = pile.likely(suggested[0], _CHOICES)
    _ask("next_question", items, likely, teaching.teach, lambda: skipped.update(item.id for item in items))


def spot_checking() -> None:
    task, (model, outcomes) = state.task(), fitted.outcomes()
    if model is None:
        st.info("There are no answers to check yet. Name some photos first.", icon=":material/info:")
        return
    _show_estimate(spot_check(task, outcomes))
    if (index := next_to_check(task, outcomes)) is None:
        st.success("You have labelled every photo.", icon=":material/check_circle:")
        return
    answer = cast(Answer, outcomes[index].answer)

    def note(items: Sequence[Item], label: str | None, is_new: bool) -> None:
        what = f"Checked {text.shortened(items[0].photo.short_name)}: {label or NONE_OF_THESE}"
        state.apply(what, Task.spot_check, items[0], label, is_new)

    # In the order of their names, so that the first key doesn't simply agree with the model.
    _ask(
        "spot_question", [task.queries[index]], sorted([answer.label, *(label for label, _ in answer.runners_up)]), note
    )


def estimate_text(check: SpotCheck) -> str:
    (low, high), (likely, fewest, most) = check.interval, check.mistakes
    return (
        f"**About {check.accuracy:.0%} right** (between {math.floor(100 * low)}% and {math.ceil(100 * high)}%), from "
        f"{count(check.checked, 'photo')} drawn at random. That leaves about {count(likely, 'mistake')} "
        f"({fewest:,} to {most:,}) among the other {check.unchecked:,}."
    )


def _show_estimate(check: SpotCheck) -> None:
    with st.container(key="estimate", height=76, border=False, gap=None):
        if check.checked:
            st.markdown(estimate_text(check))
        more = f"Check {_ENOUGH} or more for a useful figure. " * (check.checked < _ENOUGH)
        st.caption(f"{more}Nothing is learnt from these answers, so they stay a fair test.")


def _ask(
    key: str,
    items: list[Item],
    likely: list[str],
    answer: Callable[[Sequence[Item], str | None, bool], None],
    skip: Callable[[], None] | None = None,
) -> None:
    task, photo, asked = state.task(), items[0].photo, photo_id(items[0].photo)

    def act(action: dict[str, Any]) -> None:
        if action["do"] == "undo":
            state.travel(task_store.undo, action["step"])
        elif action["id"] == asked and action["do"] == "answer":
            answer(items, action["label"], action["isNew"])
        elif action["id"] == asked and skip:
            skip()

    choices = [
        {"label": label, "pictures": [pictures.url(item.photo) for item in task.examples_of(label)[:_PICTURES]]}
        for label in likely
    ]
    caption = text.shortened(photo.short_name, 48) + f" and {count(len(items) - 1, 'copy', 'copies')}" * (
        len(items) > 1
    )
    data = {"id": asked, "src": pictures.url(photo, pictures.LARGE), "name": photo.name, "caption": caption}
    rest = {"choices": choices, "classes": task.classes, "step": state.last_step(), "canSkip": bool(skip)}
    components.mount(Path(__file__).with_name("question"), data | rest, act, key)
