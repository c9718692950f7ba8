import streamlit as st

from fewshot.tasks import SAMPLES
from ui import examples, gallery, state

with st.container(horizontal=True, vertical_alignment="bottom"):
    with st.container(gap=None):
        st.title("Classify")
        if state.reference() in SAMPLES:
            st.caption("This is a sample task: one example of each class, and photos that were labelled from them.")
        else:
            st.caption("Give an example of each class, then drop in photos to have them labelled.")
    if state.reference() in SAMPLES:
        st.button("Start with your own photos", type="primary", icon=":material/add_a_photo:", on_click=state.open_task)

left, right = st.columns([1, 2.6], gap="medium")
with left:
    flags = examples.show()
with right:
    gallery.show()
with left:
    examples.flag(flags)
