"""The encoders and metrics that the Episodes page compares."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import streamlit as st

from common import encoders, state, work
from common.text import plain
from fewshot.evaluation.plan import Extras
from fewshot.matching.names import PROTONET
from fewshot.tasks.task import Task

if TYPE_CHECKING:
    from fewshot.evaluation.run import Episodes, Result


@dataclass(frozen=True)
class Compared:
    """Every encoder runs with every metric."""

    encoders: list[str]
    metrics: list[str]
    extras: Extras
    mappers: list[int]
    top_m: int
    simplex: dict[str, Any]

    def run(self, episodes: "Episodes", study: bool = True) -> "list[Result]":
        loaded = {name: encoders.by_name(name) for name in self.encoders}

        from fewshot.evaluation.comparing import named, pairings
        from fewshot.evaluation.run import evaluate

        methods = pairings(loaded, named(self.metrics), self.top_m, self.simplex, self.mappers)
        with st.container(gap=None):
            return evaluate(episodes, methods, study, lambda label: work.progress_bar(plain(label)), self.extras)


def as_task(result: "Result", episode: int) -> Task:
    """One of a result's episodes, with the settings that come nearest to its own. A task uses all the mappers."""
    metric = "concat" if result.metric == PROTONET else result.metric
    settings = replace(state.task().settings, encoder=result.encoder, metric=metric, top_m=result.top_m)
    return result.episodes.task(episode, result.extras.settings(settings))
