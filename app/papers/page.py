import streamlit as st

from common import encoders, photo_choice, state, work
from common.text import page_head
from fewshot.evaluation.papers import SETFEAT_TABLES, SIMPLEX_TABLES
from fewshot.tasks.samples import sample_task
from papers import tables

page_head("Papers", "The two methods step by step on your photos, and their tables rebuilt.")
SETFEAT, SIMPLEX = "SetFeat", "The simplex method"

task = state.task() if len(state.task().filled_classes()) > 1 else sample_task()
items = photo_choice.task_photos(task)
with st.container(horizontal=True, vertical_alignment="center"):
    paper = st.segmented_control(
        "Paper", [SETFEAT, SIMPLEX], default=SETFEAT, required=True, label_visibility="collapsed", **work.kept("paper")
    )
    last = max(len(task.queries) - 1, 0)  # the sample's real scenes come last
    index = photo_choice.choose(items, lambda: last if paper == SIMPLEX else photo_choice.first_untaught(task))
    photo = items[index].photo
if task is not state.task():
    st.caption("These are the sample's photos, since your task has examples of fewer than two classes.")
encoder = encoders.current()

from papers import steps  # noqa: E402

if paper == SETFEAT:
    steps.setfeat(encoder, task, photo)
else:
    steps.simplex(encoder, photo)
tables.show(SETFEAT_TABLES if paper == SETFEAT else SIMPLEX_TABLES)
