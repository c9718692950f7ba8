"""How the gallery's photos are arranged. An arrangement stays as it is while the user works in it."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import streamlit as st

from common import state
from fewshot.classifier.answers import Answer
from fewshot.classifier.outcomes import Outcome
from fewshot.data.names import NONE_OF_THESE

if TYPE_CHECKING:
    from fewshot.pile.pile import Pile

DOUBTFUL = 0.8  # confidence
_GROUPED_FROM = 12  # photos of no class
_FOUND = 120  # photos that a search shows


@dataclass
class Section:
    title: str
    ids: list[str]
    label: str | None = None  # the answer that goes without saying here
    is_group: bool = False
    extra: int = 0  # tiles beyond the usual number
    id: str = field(default_factory=lambda: secrets.token_hex(4))


def is_doubtful(outcome: Outcome) -> bool:
    answer = outcome.answer
    return (
        not outcome.by_person
        and isinstance(answer, Answer)
        and answer.calibrated
        and answer.known
        and answer.confidence < DOUBTFUL
    )


def by_class(
    pile: "Pile", ids: Sequence[str], outcomes: Mapping[int, Outcome], classes: Sequence[str]
) -> list[Section]:
    """Surest first. Many photos of no class are put in groups, since a class that has no name yet may be among them."""

    def sureness(index: int) -> tuple[float, ...]:
        answer = outcomes[index].answer
        return outcomes[index].by_person, *((answer.confidence, answer.score) if isinstance(answer, Answer) else (0, 0))

    members = defaultdict(list)
    for index in sorted(outcomes, key=sureness, reverse=True):
        members[outcomes[index].label].append(index)
    found = [Section(label, [ids[index] for index in members[label]], label) for label in classes if label in members]
    refused = [index for index in members[None] if not outcomes[index].by_person]
    if len(refused) >= _GROUPED_FROM and len(classes) > 1:
        found += by_likeness(pile, ids, refused, f"{NONE_OF_THESE}: group", NONE_OF_THESE)
        members[None] = [index for index in members[None] if outcomes[index].by_person]
    return found + [Section(NONE_OF_THESE, [ids[index] for index in members[None]], NONE_OF_THESE)] * bool(
        members[None]
    )


def by_likeness(
    pile: "Pile",
    ids: Sequence[str],
    among: Sequence[int],
    title: str = "Group",
    label: str | None = None,
    count: int | None = None,
) -> list[Section]:
    groups = enumerate(pile.groups(among, count), 1)
    return [Section(f"{title} {number}", [ids[index] for index in group], label, True) for number, group in groups]


def by_search(pile: "Pile", ids: Sequence[str], among: Collection[int], phrase: str) -> list[Section]:
    """Files whose name has the phrase, and then the photos that it describes best."""
    named = [ids[index] for index in among if phrase.casefold() in pile.photos[index].name.casefold()]
    found = [Section(f"“{phrase}” in the file's name", named)] * bool(named)
    if pile.encoder.network.reads_text:
        listed = set(named)
        best = [ids[index] for index in pile.search(phrase) if index in among and ids[index] not in listed]
        found += [Section(f"Most like “{phrase}” first", best[:_FOUND])] * bool(best)
    return found


@dataclass
class Board:
    """This browser's arrangement. It is made again when `asked` changes, but not by what is done on the board."""

    asked: object
    step: str | None  # of the task's history
    sections: list[Section]
    placed: dict[str, Any]  # each photo's answer at the time


def hold_still(step: str | None) -> None:
    """Keep the arrangement through the change that has just been made after `step`."""
    if (board := st.session_state.get("board")) and board.step == step:
        board.step = state.last_step()
