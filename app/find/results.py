"""The task's finder and what it has found so far. A page is drawn with what there is, and then `catch_up` does more."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import streamlit as st

from common import encoders, fitted, outlines, state, work
from common.text import plain
from fewshot.errors import DownloadError, FewshotError, InputError
from fewshot.finder.asking import most_teaching
from fewshot.finder.finder import Finder
from fewshot.finder.things import Thing, done_photos, with_corrections
from fewshot.tasks.annotations import TaskPhoto

if TYPE_CHECKING:
    from streamlit.delta_generator import DeltaGenerator

_URGENT_SECONDS, _OTHER_SECONDS = 2, 8  # of work between two drawings of the page: on photos in sight, and on the rest

Answers = dict[str, list[Thing] | InputError]  # by a photo's id


@dataclass
class _Fit:
    lesson: object
    finder: Finder | None
    fault: str | None = None  # why there is no finder
    answers: dict[tuple[float, bool], Answers] = field(default_factory=dict)  # by the threshold, and whether only tags


class Results:
    """What each photo shows. Until the latest finder has reached a photo, the one before it answers."""

    def __init__(self, threshold: float, only_tags: bool) -> None:
        self.task, self.threshold, self.only_tags = state.task(), threshold, only_tags
        self.photos = [held for held in self.task.photos.values() if held.in_pile]
        self._lesson = (
            encoders.current(),
            fitted.lesson(),
            [(one.photo.key, one.things) for one in done_photos(self.task)],
        )
        self._fits: list[_Fit] = st.session_state.setdefault("finders", {}).setdefault(state.line(), [])
        st.session_state["finders"] = {state.line(): self._fits}
        self._fit = next((one for one in self._fits if one.lesson == self._lesson), None)

    @property
    def finder(self) -> Finder | None:
        return self._fit.finder if self._fit else None

    @property
    def fault(self) -> str | None:
        return self._fit.fault if self._fit else None

    @property
    def is_stopped(self) -> bool:
        return st.session_state.get(state.scoped("finding_is_stopped"), False)

    def set_stopped(self, is_stopped: bool) -> None:
        st.session_state[state.scoped("finding_is_stopped")] = is_stopped

    def is_done(self, photo_id: str) -> bool:
        """Whether a person has boxed every thing of every class in it."""
        return photo_id in self.task.completed and self.task.completed[photo_id] >= set(self.task.classes)

    def boxes(self, photo_id: str) -> list[Thing]:
        return self._corrected(photo_id, are_tags=False)

    def things(self, photo_id: str) -> list[Thing]:
        """Its boxes or, if only tags are wanted, those."""
        return self._corrected(photo_id, self.only_tags)

    def error(self, photo_id: str) -> InputError | None:
        answer = self._current(self.only_tags).get(photo_id)
        return answer if isinstance(answer, InputError) else None

    def waiting(self, photos: Sequence[TaskPhoto], are_tags: bool | None = None) -> list[TaskPhoto]:
        """Those that the latest finder has yet to look at."""
        if not self.task.classes or self.fault:
            return []
        answers = self._current(self.only_tags if are_tags is None else are_tags)
        return [held for held in photos if held.id not in answers and not self.is_done(held.id)]

    def to_check(self) -> list[str]:
        """The ids of the photos that aren't done, those that would teach most first."""
        return most_teaching(
            self.task, {one.id: self.things(one.id) for one in self.photos if not self.is_done(one.id)}
        )

    def catch_up(self, opened: TaskPhoto, in_sight: Sequence[TaskPhoto], slot: "DeltaGenerator") -> bool:
        """Do a stretch of the work that is left, under a progress bar in `slot`. Returns whether there was any."""
        if not self.task.classes:
            return False
        if is_new := self._fit is None:
            with slot:
                self._fit = self._fitted()
            self._fits[:] = [self._fit, *self._fits[:1]]
        if (finder := self.finder) is None:
            return is_new
        first, urgent = self.waiting([opened], are_tags=False), self.waiting(in_sight)
        others = [] if first or urgent else self.waiting(self.photos)
        if not (first or urgent or others):
            return is_new
        if finder.uses_outlines_:
            try:
                with slot:
                    outlines.download()
            except DownloadError as error:
                slot.error(plain(f"{error} Until then, names give only tags."), icon=":material/error:")
                first = []
                if not self.only_tags or finder.boxed_ or not (others := self.waiting(self.photos)):
                    return False
        until = time.monotonic() + (_OTHER_SECONDS if others else _URGENT_SECONDS)
        if first:  # the open photo is drawn before any other is looked at
            self._look(finder, first, False, until)
        else:
            self._look(finder, urgent or others, self.only_tags, until)
        return True

    def _fitted(self) -> _Fit:
        try:
            with work.progress_bar("Learning") as progress:
                return _Fit(self._lesson, Finder.from_task(self.task, encoders.current(), progress))
        except FewshotError as error:
            return _Fit(self._lesson, None, str(error))

    def _look(self, finder: Finder, photos: Sequence[TaskPhoto], are_tags: bool, until: float) -> None:
        answers, ask = self._current(are_tags), finder.tags if are_tags else finder.answers
        for held, answer in zip(photos, ask([held.whole for held in photos], self.threshold), strict=True):
            answers[held.id] = answer
            work.give_way()
            if time.monotonic() > until:
                return

    def _current(self, are_tags: bool) -> Answers:
        return self._fit.answers.setdefault((self.threshold, are_tags), {}) if self._fit else {}

    def _corrected(self, photo_id: str, are_tags: bool) -> list[Thing]:
        earlier = [] if self.fault else [fit.answers.get((self.threshold, are_tags), {}) for fit in self._fits]
        answer = next((one[photo_id] for one in (self._current(are_tags), *earlier) if photo_id in one), [])
        found = [] if isinstance(answer, InputError) else [one for one in answer if one.label in self.task.classes]
        return with_corrections(self.task, photo_id, found, are_tags)
