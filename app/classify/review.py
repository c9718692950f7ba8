"""The Classify page's check of the examples against each other."""

from typing import TYPE_CHECKING

import streamlit as st

from common import models, pictures, state
from common.text import count, percent, plain
from fewshot.tasks.task import Task

if TYPE_CHECKING:
    from fewshot.classifier.estimator import Classifier

_SHOWN = 8


def show(model: "Classifier") -> None:
    from fewshot.classifier.review import review

    task, slot = state.task(), st.container()
    found = models.remember("review", model, lambda: review(model))
    if not found.checked:
        return
    title = f"Check of the examples: {found.right:,} of {found.checked:,} right when left out"
    title += f" · :orange[{count(len(found.suspects), 'looks', 'look')} mislabelled]" * bool(found.suspects)
    with slot, st.expander(title, icon=":material/rule:", key="review"):
        st.caption(
            "Each example is classified from the others (leave-one-out), which estimates the accuracy: "
            f"{found.right / found.checked:.0%}. Classes with one example can't be checked."
        )
        for label, other, times in found.confused[:_SHOWN]:
            st.markdown(f"**{plain(label)}** is taken for **{plain(other)}**: {count(times, 'time')}")
        for index, other, confidence in found.suspects[:_SHOWN]:
            item = task.examples[index]
            with st.container(horizontal=True, vertical_alignment="center", border=True):
                pictures.show(item.photo, 64)
                st.markdown(
                    f"{plain(item.photo.name)} is filed under **{plain(item.label)}**, "
                    f"but looks like **{plain(other)}** ({plain(percent(confidence))}).",
                    width="stretch",
                )
                st.button("Move it there", key=f"move_{index}", on_click=state.apply, args=(Task.relabel, item, other))
                remove = (Task.remove, item, "examples")
                st.button("Remove", key=f"suspect_{index}", on_click=state.apply, args=remove, type="tertiary")
