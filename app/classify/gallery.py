"""The Classify page's photos as a grid, and what is done to those that are selected."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamlit as st

from classify import detail, sections
from classify.sections import Board, Section, hold_still
from common import components, fitted, pictures, state, teaching, text
from common.text import count, percent
from fewshot.classifier.answers import Answer, tally
from fewshot.classifier.outcomes import Outcome
from fewshot.data.names import NONE_OF_THESE, UNSORTED
from fewshot.photos.decoding import load_image
from fewshot.photos.thumbnails import problems
from fewshot.pile.spot_check import spot_check
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task

if TYPE_CHECKING:
    from fewshot.pile.pile import Pile

_TILES = 480  # on the page, until more are asked for
_AT_ONCE = 300  # photos that are classified again without a wait that anyone would notice
_EVERY, _BY_CLASS, _BY_LIKENESS = "All photos", "By class", "By likeness"
_FILTERS: dict[str, Callable[[Outcome], bool]] = {
    _EVERY: lambda _: True,
    "Doubtful": lambda one: one.is_doubtful,
    "Sure": lambda one: not (one.by_person or one.is_doubtful) and one.label is not None,
    NONE_OF_THESE: lambda one: one.shown == NONE_OF_THESE,
    "Labelled by you": lambda one: one.by_person,
    "Named with a group": lambda one: one.by_group,
    "Labelled by the model": lambda one: not one.is_labelled,
}


def show() -> bool:
    """Whether the answers are from before the user's last action, which in a large task is shown without delay."""
    task, controls, waiting, place = state.task(), st.container(), st.empty(), st.container()
    if not fitted.has_pile():
        with waiting.container():
            _preview(task.queries)
    earlier = fitted.last_outcomes() if st.session_state.pop("acted", False) and len(task.queries) > _AT_ONCE else None
    with controls:
        (pile, rows), (model, outcomes) = fitted.pile(), earlier or fitted.outcomes()
        _unreadable(task, set(rows))
        grid = _Grid(pile, [task.queries[row] for row in rows], [outcomes[row] for row in rows], model is not None)
        grid.choose()
        _summary(model, outcomes)
    waiting.empty()
    with place:
        grid.draw()
    if not earlier and (opened := st.session_state.pop("opened", None)):
        detail.show(opened)
    return bool(earlier)


def _preview(items: Sequence[Item]) -> None:
    """The first photos, while all are being looked at."""
    st.image([pictures.small(item.photo) for item in items[:48]], width=84, output_format="JPEG")


def _unreadable(task: Task, readable: set[int]) -> None:
    if lost := [item for row, item in enumerate(task.queries) if row not in readable]:
        for fault in islice(filter(None, problems([item.photo for item in lost], load_image)), 5):
            text.show_error(fault)
        remove = (f"Removed {count(len(lost), 'photo')}", Task.remove_photos, lost)
        st.button(f"Remove {count(len(lost), 'photo')} that can't be read", on_click=state.apply, args=remove)


def _summary(model: object, outcomes: list[Outcome]) -> None:
    task, parts = state.task(), [count(len(outcomes), "photo")]
    if mine := sum(one.by_person for one in outcomes):
        parts.append(f"{mine:,} labelled by you")
    if by_group := sum(one.by_group for one in outcomes):
        parts.append(f"{by_group:,} named with their group")
    if model:
        if doubtful := sum(one.is_doubtful for one in outcomes):
            parts.append(f"{doubtful:,} doubtful")
        pairs = [
            (one.answer, item.label) for item, one in zip(task.queries, outcomes, strict=True) if not one.is_labelled
        ]
        # Folders such as 2023 and 2024 are no classes, and say nothing of what is right.
        truths = [truth for _, truth in pairs]
        right, known = (
            tally([answer for answer, _ in pairs], truths, task.classes) if set(truths) & set(task.classes) else (0, 0)
        )
        parts += [f"{right:,} right of the {known:,} whose class is known"] * bool(known)
        if (check := spot_check(task, outcomes)).checked:
            parts.append(f"spot check: {check.right:,} of {check.checked:,} right")
    else:
        parts.append("name a group, type your classes, or go to What next")
    st.caption(" · ".join(parts), wrap=False)


class _Grid:
    def __init__(self, pile: "Pile", items: list[Item], outcomes: list[Outcome], has_answers: bool) -> None:
        self.pile, self.items, self.outcomes, self.has_answers = pile, items, outcomes, has_answers
        self.ids = [item.id for item in items]
        self.places = {id: index for index, id in enumerate(self.ids)}
        self.copies = defaultdict(list)  # those that a person has told apart get tiles of their own
        for index, (original, outcome) in enumerate(zip(pile.originals, outcomes, strict=True)):
            self.copies[original, outcome.taught, outcome.refused].append(index)

    def choose(self) -> None:
        """The controls, and the arrangement that they ask for."""
        task, held = state.task(), st.session_state.get("board")
        options: dict[str, Any] = {"label_visibility": "collapsed", "persist_state": "session"}
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            phrase = st.text_input(
                "Search",
                placeholder="Search photos",
                icon=":material/search:",
                key=state.scoped("search"),
                width=160,
                **options,
            ).strip()
            way = st.selectbox(
                "Arrange",
                (_BY_CLASS, _BY_LIKENESS),
                key=state.scoped("arrange"),
                width=125,
                disabled=not self.has_answers,
                **options,
            )
            kind = st.selectbox("Show", list(_FILTERS), key=state.scoped("filter"), width=140, **options)
            only = st.selectbox(
                "Class", task.classes, None, placeholder="Any class", key=state.scoped("only"), width=125, **options
            )
            again = st.empty()
        asked = state.line(), phrase, way, kind, only, self.pile.encoder
        if held is None or not held.holds_for(asked, self.ids):
            among = {
                index: self.outcomes[index]
                for index, *_ in self.copies.values()
                if _FILTERS[kind](self.outcomes[index]) and only in (None, self.outcomes[index].label)
            }
            settled: list[Item] = []  # a search ignores groups, and in its class a labelled photo has left its group
            if phrase:
                settled = self.items
                found = sections.by_search(self.pile, self.ids, among, phrase)
            elif self.has_answers and way == _BY_CLASS:
                settled = [item for item in self.items if item.said or item.said_of_group]
                found = sections.by_class(self.pile, self.ids, among, task.classes)
            else:
                found = sections.by_likeness(self.pile, self.ids, list(among))
            placed = {id: outcome.shown for id, outcome in zip(self.ids, self.outcomes, strict=True)}
            held = Board(asked, {state.version()}, found, placed, {item.id: item.group for item in settled})
            st.session_state["board"] = held
        self.board: Board = held
        self.sections = held.with_groups({item.id: item.group for item in self.items})
        moved = len(held.placed) - sum(
            held.placed.get(id) == one.shown for id, one in zip(self.ids, self.outcomes, strict=True)
        )
        about = f"{count(moved, 'answer')} changed. Photos keep their places until you press this."
        again.button(
            "Sort again",
            type="primary" if moved else "secondary",
            disabled=not moved,
            help=about,
            on_click=st.session_state.pop,
            args=("board", None),
        )

    def draw(self) -> None:
        if not self.sections:
            st.info("No photo fits. Change the search or the filters.", icon=":material/info:")
            return
        sizes = sorted(len(one.ids) for one in self.sections)
        most = max(
            cap for cap in (4, 8, 16, 24, 48, 96, _TILES) if cap == 4 or sum(min(size, cap) for size in sizes) <= _TILES
        )
        data = {"classes": state.task().classes, "hasAnswers": self.has_answers}
        shown = [self._section(one, most + self.board.extra[one.id]) for one in self.sections]
        components.mount(Path(__file__).with_name("grid"), data | {"sections": shown}, self._act)

    def _section(self, section: Section, most: int) -> dict[str, Any]:
        ids = section.ids
        shown = ids if len(ids) <= most else ids[: most // 4] + ids[most // 4 - most :]  # the surest, and the doubtful
        here = [id for id in ids if id in self.places]
        named = {self.outcomes[self.places[id]].taught for id in here}
        title = str(*named) if section.is_group and len(named) == 1 and None not in named else section.title
        return {
            "id": section.id,
            "title": title,
            "about": f"{len(self._with_copies(here)):,}",
            "isGroup": section.is_group,
            "isOwn": section.is_own,
            "ids": here,
            "more": min(len(ids) - len(shown), _TILES),
            "tiles": [self._tile(id, title if title != section.title else section.label) for id in shown],
        }

    def _tile(self, id: str, usual: str | None) -> dict[str, Any]:
        if id not in self.places:
            return {
                "id": id,
                "name": "",
                "short": "Removed",
                "title": "Removed",
                "answer": "",
                "badge": "",
                "tone": "gone",
            }
        item, outcome = self.items[self.places[id]], self.outcomes[self.places[id]]
        answer, tone = outcome.answer, ""
        badge = "" if outcome.shown in (usual, UNSORTED) else str(outcome.shown)
        share = percent(answer.confidence) if isinstance(answer, Answer) and answer.calibrated and answer.known else ""
        if outcome.by_person:
            badge, tone, share = f"✓ {badge}", "person", "labelled by you"
        elif isinstance(answer, Answer) and item.label in state.task().classes and item.label != outcome.label:
            badge, tone = f"really {item.label}", "wrong"
        elif outcome.by_group and isinstance(answer, Answer) and answer.shown != outcome.shown:
            badge, tone, share = f"? {answer.shown}", "doubtful", f"by its group, but the model says {answer.shown}"
        elif outcome.by_group and not outcome.is_doubtful:
            badge, tone, share = badge or "group", "group", "by its group"
        elif outcome.is_doubtful:
            badge, tone = f"{share} {badge}", "doubtful"
        return {
            "id": id,
            "src": pictures.url(item.photo),
            "name": item.photo.name,
            "short": text.shortened(item.photo.short_name, 15),
            "title": f"{item.photo.name}: {outcome.shown} {share}",
            "answer": outcome.shown,
            "badge": badge,
            "tone": tone,
            "copies": len(self._with_copies([id])),
        }

    def _with_copies(self, ids: Iterable[str]) -> list[int]:
        rows: list[int] = []
        for at in (self.places[id] for id in ids if id in self.places):
            rows += self.copies[self.pile.originals[at], self.outcomes[at].taught, self.outcomes[at].refused]
        return list(dict.fromkeys(rows))

    def _items(self, ids: Iterable[str]) -> list[Item]:
        return [self.items[row] for row in self._with_copies(ids)]

    def _act(self, action: dict[str, Any]) -> None:
        """`self` is the grid that the user saw, so an action means what it meant there."""
        kind, items, version = action["do"], self._items(action["ids"]), state.version()
        if kind == "more":
            self.board.extra[action["section"]] += _TILES
        elif not items:
            return
        elif kind == "open":
            st.session_state["opened"] = action["ids"][0]
        elif kind == "confirm" and self.has_answers:
            outcomes = ((id, self.outcomes[self.places[id]]) for id in action["ids"] if id in self.places)
            shown = ((id, outcome.label) for id, outcome in outcomes if outcome.shown != UNSORTED or outcome.label)
            teaching.confirm([(item, label) for id, label in shown for item in self._items([id])])
        elif kind == "remove":
            state.apply(f"Removed {count(len(items), 'photo')}", Task.remove_photos, items)
        elif kind in ("move", "refuse"):
            teaching.teach(items, action.get("label"), action.get("isNew", False))
        elif kind == "name":
            teaching.name_group(items, action["label"], action["isNew"])
        elif kind == "split":
            self._split(action["section"], action["ids"])
        elif kind == "ungroup":
            state.apply(f"Ungrouped {teaching.which(items)}", Task.group, items, None)
        elif kind == "apart":
            with text.noting(), state.editing(f"Set {teaching.which(items)} apart") as task:
                task.leave_to_model(items)
                task.group(items, "Set apart")
        hold_still(version)
        st.session_state["acted"] = state.version() != version

    def _split(self, section_id: str, ids: list[str]) -> None:
        title = next((section.title for section in self.sections if section.id == section_id), None)
        halves = self.pile.groups([self.places[id] for id in ids if id in self.places], 2)
        if title and len(halves) > 1:
            with text.noting(), state.editing(f"Split {title}") as task:
                for number, half in enumerate(halves, 1):
                    task.group(self._items(self.ids[row] for row in half), f"{title} · {number}")
