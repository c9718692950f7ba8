"""How the gallery's photos are arranged. An arrangement stays as it is while the user works in it."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import streamlit as st

from common import state
from fewshot.classifier.answers import Answer
from fewshot.classifier.outcomes import Outcome
from fewshot.data.names import NONE_OF_THESE, UNSORTED

if TYPE_CHECKING:
    from fewshot.pile.pile import Pile

_GROUPED_FROM = 12  # photos of no class
_FOUND = 120  # photos that a search shows


@dataclass
class Section:
    title: str
    ids: list[str]
    label: str | None = None  # the answer that goes without saying here
    is_group: bool = False
    is_own: bool = False  # a person made this group, and the task holds it
    id: str = field(default_factory=lambda: secrets.token_hex(4))


def by_class(
    pile: "Pile", ids: Sequence[str], outcomes: Mapping[int, Outcome], classes: Sequence[str]
) -> list[Section]:
    """Surest first. Many photos of no class are put in groups, since a class that has no name yet may be among them."""

    def sureness(index: int) -> tuple[float, ...]:
        outcome, answer = outcomes[index], outcomes[index].answer
        if not isinstance(answer, Answer):
            return outcome.by_person, False, 0, 0
        return outcome.by_person, answer.shown == outcome.shown, answer.confidence, answer.score

    members = defaultdict(list)
    for index in sorted(outcomes, key=sureness, reverse=True):
        members[outcomes[index].label].append(index)
    found = [Section(label, [ids[index] for index in members[label]], label) for label in classes if label in members]
    if undecided := [index for index in members[None] if outcomes[index].shown == UNSORTED]:
        found.append(Section(UNSORTED, [ids[index] for index in undecided], UNSORTED))
        members[None] = [index for index in members[None] if outcomes[index].shown != UNSORTED]
    refused = [index for index in members[None] if not outcomes[index].is_labelled]
    if len(refused) >= _GROUPED_FROM and len(classes) > 1:
        found += by_likeness(pile, ids, refused, f"{NONE_OF_THESE}: group", NONE_OF_THESE)
        members[None] = [index for index in members[None] if outcomes[index].is_labelled]
    return found + [Section(NONE_OF_THESE, [ids[index] for index in members[None]], NONE_OF_THESE)] * bool(
        members[None]
    )


def by_likeness(
    pile: "Pile", ids: Sequence[str], among: Sequence[int], title: str = "Group", label: str | None = None
) -> list[Section]:
    groups = enumerate(pile.groups(among), 1)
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
    versions: set[tuple[str, ...]]  # of the task, for which it holds
    sections: list[Section]  # as the model arranged them
    placed: dict[str, Any]  # each photo's answer at the time
    settled: dict[str, str | None]  # the group, at the time, of each photo that is shown in its place all the same
    extra: Counter[str] = field(default_factory=Counter)  # tiles beyond the usual number, by section

    def holds_for(self, asked: object, ids: Sequence[str]) -> bool:
        return self.asked == asked and state.version() in self.versions and self.placed.keys() >= set(ids)

    def with_groups(self, groups: Mapping[str, str | None]) -> list[Section]:
        """The sections, with each group that a person made after the one that its first photo came from.

        `groups` has the title of each photo's group, by its id.
        """
        shown, own = [], dict[str, Section]()
        for section in self.sections:
            left, new = [], []
            for id in section.ids:
                if (title := groups.get(id)) is None or title == self.settled.get(id):
                    left.append(id)
                    continue
                if title not in own:
                    own[title] = Section(title, [], is_group=True, is_own=True, id=f"own {title}")
                    new.append(title)
                own[title].ids.append(id)
            if left:
                shown.append(replace(section, ids=left))
            shown += [own[title] for title in sorted(new)]
        return shown


def hold_still(version: tuple[str, ...]) -> None:
    """Keep the arrangement through the change that has just been made to `version`, and through its Undo."""
    if (board := st.session_state.get("board")) and version in board.versions:
        board.versions.add(state.version())
