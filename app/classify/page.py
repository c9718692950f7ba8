import streamlit as st

from classify import examples, gallery
from common import state, text
from fewshot.tasks.samples import SAMPLES

if state.reference() in SAMPLES:
    head = text.page_head(
        "Classify", "This is a sample task: one example of each class, and photos labelled from them."
    )
    head.button("Start with your own photos", type="primary", icon=":material/add_a_photo:", on_click=state.open_task)
else:
    text.page_head("Classify", "Give an example of each class, then drop in photos to have them labelled.")

left, right = st.columns([1, 2.4], gap="medium")
with left:
    flags = examples.show()
with right:
    gallery.show()
with left:
    examples.flag(flags)
