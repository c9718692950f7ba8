import streamlit as st

from common import photo_choice, scenes, state, work
from common.text import page_head
from fewshot.data.labelled import Labelled
from fewshot.evaluation.papers import SETFEAT_TABLES, SIMPLEX_TABLES
from fewshot.tasks.samples import SAMPLES, sample_task, two_things
from papers import tables

SETFEAT, SIMPLEX = "SetFeat", "The simplex method"

_MOST_CLASSES, _MOST_EXAMPLES = 10, 5  # so that a large task isn't encoded again for a worked example
_SEARCHED = 8  # of the user's photos, for one with several objects


def first_photo() -> int:
    """For the simplex, one with several objects: the user's own if they have photos, and else a sample."""
    if paper == SETFEAT:
        return photo_choice.first_untaught(task) if own_items else 0
    if state.reference() in SAMPLES or not own_items:
        return ids.index(two_objects.id)
    return next((ids.index(item.id) for item in scenes.ambiguous(own_items[:_SEARCHED])), 0)


head = page_head("Papers", "The two methods step by step on your photos, and their tables rebuilt.")
photo_choice.upload(head, "paper_photo")

task = state.task()
teacher = task if len(task.filled_classes()) > 1 else sample_task()  # whose classes the steps use
own_items, two_objects = photo_choice.task_photos(task), two_things()
items = list({item.id: item for item in (*(own_items or photo_choice.task_photos(teacher)), two_objects)}.values())
ids = [item.id for item in items]
with st.container(horizontal=True, vertical_alignment="center"):
    paper = st.segmented_control(
        "Paper", [SETFEAT, SIMPLEX], default=SETFEAT, required=True, label_visibility="collapsed", **work.kept("paper")
    )
    item = items[photo_choice.choose(items, paper, first_photo)]
    if paper == SIMPLEX and item.id != two_objects.id:
        st.button("Try a photo of two things", type="tertiary", on_click=photo_choice.select, args=(two_objects.id,))

if teacher is not task:
    st.caption("The classes here are the sample's, since your task has examples of fewer than two.")
elif len(task.filled_classes()) > _MOST_CLASSES:
    st.caption(f"The steps use your first {_MOST_CLASSES} classes.")
taught = [one for label in teacher.filled_classes()[:_MOST_CLASSES] for one in teacher.examples_of(label)]
examples = Labelled([one.photo for one in taught], [str(one.label) for one in taught]).first(_MOST_EXAMPLES)

from papers import setfeat_steps, simplex_steps  # noqa: E402

(setfeat_steps if paper == SETFEAT else simplex_steps).show(item.photo, examples)
tables.show(SETFEAT_TABLES if paper == SETFEAT else SIMPLEX_TABLES)
