"""The current task's classifier, answers and pile, each made again only when what it depends on has changed."""

from typing import TYPE_CHECKING

import streamlit as st

from common import encoders, state, work
from fewshot.classifier.answers import Answer
from fewshot.classifier.outcomes import Outcome, task_outcomes
from fewshot.errors import InputError
from fewshot.matching.names import DEFAULT_METRIC
from fewshot.progress import counted

if TYPE_CHECKING:
    from fewshot.classifier.model import Model
    from fewshot.pile.pile import Pile


def usable_classes() -> list[str]:
    return state.task().usable_classes(encoders.current().network.reads_text) if state.task().classes else []


def can_classify() -> bool:
    """One class is a task if its examples were given as such, and not if it is the first that was named in a pile."""
    task = state.task()
    return len(usable_classes()) > 1 or (len(task.filled_classes()) == 1 and bool(task.given_examples()))


def classifier(metric: str | None = None) -> "Model":
    """Fitted to the task's examples, in their order, with its metric or another. Stops the page if too few."""
    task = state.task()
    if not can_classify():
        st.info("This needs something to classify by: examples, or the names of two classes.", icon=":material/info:")
        st.page_link("classify/page.py", label="Add them on the Classify page", icon=":material/arrow_forward:")
        st.stop()
    encoder, metric = encoders.current(), metric or task.settings.metric
    with_pile = task.settings.refine and metric == task.settings.metric  # other metrics are for a look at one photo

    def fit() -> "Model":
        from fewshot.classifier.model import Model

        with work.progress_bar("Learning") as progress:
            return Model.from_task(task, encoder, progress, with_pile=with_pile, metric=metric)

    return work.remember(f"classifier_{metric}", (encoder, lesson(), with_pile and _query_keys()), fit)


def box_classifier() -> "Model":
    """The one that names the boxes on the Find page."""
    task, encoder = state.task(), encoders.current()

    def fit() -> "Model":
        from fewshot.finder import finder

        with work.progress_bar("Learning") as progress:
            return finder.box_classifier(task, encoder, progress)

    return work.remember("box_classifier", (encoder, lesson()), fit)


def lesson() -> object:
    """Equal for states of the task that teach a classifier the same."""
    task = state.task()
    examples = [
        (item.photo.key, item.photo.box, item.photo.name, item.label, item.teaches, task.in_pile(item))
        for item in (*task.examples, *task.strangers)
    ]
    return task.settings, examples, task.described()


def answers(model: "Model", quietly: bool = False) -> list[Answer | InputError]:
    """One for each of the task's queries, in their order. Those from before the last change are kept for Undo."""
    photos = [item.photo for item in state.task().queries]

    def classify() -> list[Answer | InputError]:
        with work.progress_bar("Classifying") as progress:
            return list(model.answers(photos, work.give_way if quietly else progress))

    found = work.remember("answers", (model.encoder_, model.metric, lesson(), keys := _query_keys()), classify, 2)
    st.session_state["last_answers"] = model, dict(zip(keys, found, strict=True))
    return found


def _query_keys() -> list[tuple[str, str]]:
    return [(item.photo.key, item.photo.name) for item in state.task().queries]


def outcomes(quietly: bool = False) -> "tuple[Model | None, list[Outcome]]":
    """What the model and the user say of each query. There is no model while there is nothing to classify by."""
    task, model = state.task(), classifier() if can_classify() else None
    return model, task_outcomes(task, answers(model, quietly) if model else [None] * len(task.queries))


def last_outcomes() -> "tuple[Model, list[Outcome]] | None":
    """The user's word as it is now, with the answers that were last worked out, if every query has one."""
    task, (model, known) = state.task(), st.session_state.get("last_answers", (None, {}))
    found = list(map(known.get, _query_keys()))
    if model is None or not all(found) or not set(model.classes_.tolist()) <= set(task.classes):
        return None
    return model, task_outcomes(task, found)


def _pile_key() -> object:
    return state.task().settings.encoder, _query_keys()


def has_pile() -> bool:
    return work.is_remembered("pile_photos", _pile_key())


def pile() -> "tuple[Pile, list[int]]":
    """Of the queries that can be read, with the task's answers; and each one's index among all the queries."""
    task, encoder = state.task(), encoders.current()

    def make() -> "tuple[Pile, list[int]]":
        from fewshot.encoders.method import Method
        from fewshot.pile.pile import Pile

        photos = [item.photo for item in task.queries]
        with work.progress_bar("Looking at the photos") as progress:
            results = enumerate(counted(Method(encoder, DEFAULT_METRIC).summary_stream(photos), len(photos), progress))
            rows = [row for row, result in results if not isinstance(result, InputError)]
        return Pile([photos[row] for row in rows], encoder), rows

    made, rows = work.remember("pile", (encoder, key := _pile_key()), make)
    work.remember("pile_photos", key, bool)
    made.follow(task)
    return made, rows
