"""The list of a task's changes. The store keeps a patch for each, with which it can be undone and made again."""

from typing import NamedTuple

MAX_STEPS = 100  # that are made, and as many that are undone


class Step(NamedTuple):
    id: str  # names the change's patch
    what: str  # in the user's words


class History(NamedTuple):
    """Each list has its latest step last. A new change ends the run of Redo, but keeps what was undone."""

    past: tuple[Step, ...] = ()
    future: tuple[Step, ...] = ()  # undone since the last change
    shelved: tuple[Step, ...] = ()  # undone before it

    def steps(self) -> tuple[Step, ...]:
        return self.past + self.future + self.shelved

    @property
    def version(self) -> tuple[str, ...]:
        """Equal for two states of a task that the same changes have led to."""
        return tuple(step.id for step in self.past)

    def after(self, step: Step) -> "History":
        """When `step` has been made, for the first time or again."""
        past = (*self.past, step)[-MAX_STEPS:]
        if self.future[-1:] == (step,):
            return History(past, self.future[:-1], self.shelved)
        return History(past, (), _without(self.shelved + self.future, step)[-MAX_STEPS:])

    def undone(self, step: Step) -> "History":
        return History(_without(self.past, step), (*self.future, step), self.shelved)


def _without(steps: tuple[Step, ...], step: Step) -> tuple[Step, ...]:
    return tuple(other for other in steps if other != step)
