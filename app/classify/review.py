"""The Classify page's list of examples that look mislabelled."""

import streamlit as st

from common import fitted, pictures, state, text, work
from common.text import count, plain
from fewshot.tasks.task import Task

_SHOWN = 6


def show() -> None:
    task = state.task()
    if len(task.filled_classes()) < 2:
        return
    from fewshot.classifier.review import review

    model, reviewed = (
        fitted.classifier(),
        {index for index, item in enumerate(task.examples) if item.said and item.said.is_reviewed},
    )
    if not (suspects := work.remember("review", (model, reviewed), lambda: review(model, reviewed)).suspects):
        return
    with st.expander(
        f":orange[{count(len(suspects), 'label')} to look at again]", icon=":material/rule:", key="review"
    ):
        for index, other, _ in suspects[:_SHOWN]:
            item = task.examples[index]
            name = text.shortened(item.photo.short_name)
            pictures.show(item.photo, 96)
            st.markdown(f"{plain(name)} is labelled **{plain(item.label)}**, but looks like **{plain(other)}**.")
            with st.container(horizontal=True, gap="xsmall"):
                for words, what, change in (
                    ("It's right", f"{name} is {item.label}", (Task.review, item, item.label)),
                    ("Move it", f"Moved {name} to {other}", (Task.review, item, other)),
                ):
                    st.button(words, key=f"{words}_{item.id}", size="small", on_click=state.apply, args=(what, *change))
