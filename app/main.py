"""Fewshot Explorer: streamlit run app/main.py"""

import streamlit as st

from fewshot.errors import FewshotError
from ui import sidebar, state, text

st.set_page_config("Fewshot Explorer", ":material/image_search:", layout="wide", initial_sidebar_state=276)

page = st.navigation(
    [
        st.Page("views/classify.py", title="Classify", icon=":material/category:", default=True),
        st.Page("views/objects.py", title="Objects", icon=":material/select_all:"),
        st.Page("views/saliency.py", title="Saliency", icon=":material/blur_on:"),
        st.Page("views/map.py", title="Map", icon=":material/scatter_plot:"),
        st.Page("views/episodes.py", title="Episodes", icon=":material/fact_check:"),
        st.Page("views/train.py", title="Train", icon=":material/model_training:"),
    ],
    position="top",
)
try:
    state.restore()
    sidebar.show()
    text.show_notes()
    page.run()
except FewshotError as error:
    text.show_error(error)
