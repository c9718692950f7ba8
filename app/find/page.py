import streamlit as st

from common import adding, encoders, state, typed_names, uploads
from common.text import page_head

head = page_head("Find", "Box the things in a few photos, or type their names. The rest get boxes, tags and counts.")
if state.reference() != "cells":
    head.button("Cell sample", on_click=state.open_task, args=("cells",))
else:
    head.button("Your own photos", type="primary", icon=":material/add_a_photo:", on_click=state.open_task)

left, right = st.columns([1, 2], gap="medium", vertical_alignment="bottom")
with left:
    typed_names.show("What to find", "dog, bicycle, boat", key="names_to_find")
with right, st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
    source = uploads.source_picker("Add photos", "query_source", label_visibility="collapsed")
    uploads.intake("find", "Photos to look in", adding.add_queries, source)
if not state.task().queries:
    st.info("Drop in the photos that you want to look in.", icon=":material/info:")
    st.stop()
encoders.current()

from find import editor, view  # noqa: E402

editor.take_actions()
view.show(head)
