"""Fewshot Explorer: streamlit run app/main.py"""

import warnings
from pathlib import Path

import streamlit as st

from common import bar, sidebar, state, text, uploads
from fewshot.errors import FewshotError
from fewshot.runtime.memory import collect_less_often, share_heaps

st.set_page_config("Fewshot Explorer", ":material/image_search:", layout="wide", initial_sidebar_state=264)
collect_less_often()
share_heaps()
warnings.filterwarnings("ignore", module="PIL")  # users can do nothing about a camera's odd metadata

page = st.navigation(
    [
        st.Page("classify/page.py", title="Classify", icon=":material/category:", default=True),
        st.Page("find/page.py", title="Find", icon=":material/center_focus_strong:", url_path="find"),
        st.Page("objects/page.py", title="Objects", icon=":material/select_all:", url_path="objects"),
        st.Page("saliency/page.py", title="Saliency", icon=":material/blur_on:", url_path="saliency"),
        st.Page("map/page.py", title="Map", icon=":material/scatter_plot:", url_path="map"),
        st.Page("episodes/page.py", title="Episodes", icon=":material/fact_check:", url_path="episodes"),
        st.Page("papers/page.py", title="Papers", icon=":material/menu_book:", url_path="papers"),
        st.Page("train/page.py", title="Train", icon=":material/model_training:", url_path="train"),
    ],
    position="top",
)
st.html(Path(__file__).with_name("common") / "layout.css")
try:
    with st.container(key="unseen"):
        for script in ("input_methods.html", "history.html"):
            st.html(Path(__file__).with_name("common") / script, unsafe_allow_javascript=True)
        state.restore()
    sidebar.show()
    st.session_state["banner_slot"] = st.container(key="banner")
    uploads.take_in()
    bar.show()
    page.run()
except FewshotError as error:
    text.show_error(error)
