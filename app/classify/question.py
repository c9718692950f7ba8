"""The Classify page's questions: those that teach most, and those drawn at random to say how right the rest is."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import streamlit as st

from common import components, fitted, pictures, state, teaching, text
from common.text import count
from fewshot.classifier.answers import Answer
from fewshot.data.names import NONE_OF_THESE
from fewshot.pile.spot_check import SpotCheck, next_to_check, spot_check
from fewshot.tasks import store as task_store
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task

_CHOICES, _PICTURES = 5, 2
_ENOUGH = 30  # photos in a spot check, below which its interval says little


class _Move(NamedTuple):
    """An answer or a skip in this browser, which Back takes back."""

    step: str | None = None  # of the task's history, for an answer
    skipped: frozenset[str] = frozenset()


def _moves(view: str) -> list[_Move]:
    """The latest last, without answers that have been undone by other means."""
    moves, version = st.session_state.setdefault(state.scoped(f"{view}_moves"), []), state.version()
    moves[:] = [move for move in moves if move.step is None or move.step in version]
    return moves


def what_next() -> None:
    (pile, rows), task, moves = fitted.pile(), state.task(), _moves("next")
    skipped = frozenset[str]().union(*(move.skipped for move in moves))
    pile.skipped = {
        index for index, row in enumerate(rows) if task.queries[row].said or task.queries[row].id in skipped
    }
    done = f"You have labelled {sum(bool(task.queries[row].said) for row in rows):,} of {count(len(pile), 'photo')}"
    by_group = sum(bool(task.queries[row].said_of_group) and not task.queries[row].said for row in rows)
    done += f", and named {by_group:,} with their group." if by_group else "."
    st.caption(f"{done} These are the photos that teach most. **Spot check** tells you when to stop.")
    if not (suggested := pile.suggest()):
        st.success("There is nothing left to ask.", icon=":material/check_circle:")
        if skipped:
            st.button("Ask about the skipped photos", on_click=moves.clear)
        return
    items = [task.queries[rows[index]] for index in pile.copies(suggested[0])]
    unlabelled = [item for item in items if not item.said]  # a copy that a person has told apart keeps its label
    _ask("next_question", unlabelled, pile.likely(suggested[0], _CHOICES), teaching.teach, moves, can_skip=True)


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
    likely = sorted([answer.label, *(label for label, _ in answer.runners_up)])
    _ask("spot_question", [task.queries[index]], likely, note, _moves("spot"))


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
    moves: list[_Move],
    can_skip: bool = False,
) -> None:
    task, photo, asked = state.task(), items[0].photo, items[0].id

    def act(action: dict[str, Any]) -> None:
        if action["id"] != asked:
            return
        if action["do"] == "answer":
            before = state.version()
            answer(items, action["label"], action["isNew"])
            if state.version() != before:
                moves.append(_Move(state.version()[-1]))
        elif action["do"] == "skip" and can_skip:
            moves.append(_Move(skipped=frozenset(item.id for item in items)))
        elif action["do"] == "back" and moves and (step := moves.pop().step):
            state.travel(task_store.undo, step)

    choices = [
        {"label": label, "pictures": [pictures.url(item.photo) for item in task.examples_of(label)[:_PICTURES]]}
        for label in likely
    ]
    caption = text.shortened(photo.short_name, 48) + f" and {count(len(items) - 1, 'copy', 'copies')}" * (
        len(items) > 1
    )
    data = {"id": asked, "src": pictures.url(photo, pictures.LARGE), "name": photo.name, "caption": caption}
    rest = {"choices": choices, "classes": task.classes, "canGoBack": bool(moves), "canSkip": can_skip}
    components.mount(Path(__file__).with_name("question"), data | rest, act, key)
