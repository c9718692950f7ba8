import time

import streamlit as st

from classify import camera, classes, downloads, gallery, inspection, question, review
from common import adding, fitted, state, text, uploads, work
from fewshot.tasks.samples import SAMPLES

VIEWS = {"Photos": gallery.show, "What next": question.what_next, "Spot check": question.spot_checking}
LIVE = "Live camera"

if state.reference() in SAMPLES:
    head = text.page_head("Classify", "This is a sample to play with.")
    if state.reference() != "pile":
        head.button("Try sorting a pile", type="tertiary", on_click=state.open_task, args=("pile",))
    head.button("Start with your own photos", type="primary", icon=":material/add_a_photo:", on_click=state.open_task)
else:
    text.page_head("Classify", "Drop in your photos. Then name a few, type your classes, or give an example of each.")

is_behind = False
left, right = st.columns([1, 2.75], gap="medium")
with left:
    slots, below_classes = classes.show()
with right:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        views = [*VIEWS, LIVE]
        view = st.segmented_control(
            "View", views, default=views[0], required=True, label_visibility="collapsed", **work.kept("view")
        )
        st.space("stretch")
        downloads.show()
    if view == LIVE:
        camera.show()
    else:
        camera.finish_recording()
        if view == "Photos" or not state.task().queries:
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                source = uploads.source_picker("Add photos", "query_source", label_visibility="collapsed")
                uploads.intake("queries", "Photos to classify", adding.add_queries, source)
        if state.task().queries:
            is_behind = bool(VIEWS[view]())
        else:
            st.info("Drop the photos that you want sorted above. They appear here at once.", icon=":material/info:")
if is_behind:
    time.sleep(0.2)  # the browser draws first, and a quick second click spares the work below
if view == "Photos":
    with left:
        classes.annotate(slots)
        inspection.show(below_classes)
        review.show()
if is_behind:
    fitted.outcomes(quietly=True)
    st.rerun()
