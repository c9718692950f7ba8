"""A task's changes, so that any of them can be undone and made again. The store keeps a copy of the task for each."""

from typing import NamedTuple

MAX_STEPS = 100


class Step(NamedTuple):
    id: str  # names the copy of the task on the other side of this change
    what: str  # in the user's words
    holds: bool  # that copy has photos which the task lost by this change


class History(NamedTuple):
    past: tuple[Step, ...] = ()  # oldest first
    future: tuple[Step, ...] = ()  # what was undone, the latest undone last

    def steps(self) -> tuple[Step, ...]:
        return self.past + self.future

    def way(self, backwards: bool) -> tuple[Step, ...]:
        return self.past if backwards else self.future

    def after(self, step: Step) -> "History":
        return History((*self.past, step)[-MAX_STEPS:])

    def crossed(self, step: Step, backwards: bool) -> "History":
        """After an undo or a redo, of which `step` is the way back."""
        if backwards:
            return History(self.past[:-1], (*self.future, step))
        return History((*self.past, step), self.future[:-1])
