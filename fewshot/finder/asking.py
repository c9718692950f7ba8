"""Which photo a person should check next."""

from collections import Counter
from collections.abc import Mapping, Sequence

from fewshot.finder.things import Thing
from fewshot.tasks.task import Task


def most_teaching(task: Task, found: Mapping[str, Sequence[Thing]]) -> list[str]:
    """The ids in `found`, those with the most doubt first.

    A thing adds the variance of its being right, score × (1 − score), and more if few of its class have been boxed.
    """
    boxed = Counter(one.label for things in task.things.values() for one in things)

    def doubt(things: Sequence[Thing]) -> float:
        return sum(one.score * (1 - one.score) / (1 + boxed[one.label]) for one in things if one.score)

    return sorted(found, key=lambda photo_id: -doubt(found[photo_id]))
