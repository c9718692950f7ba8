"""Fewshot Explorer: streamlit run app/main.py"""

import streamlit as st

from fewshot.errors import FewshotError
from ui import sidebar, state, text

st.set_page_config("Fewshot Explorer", ":material/image_search:", layout="wide")

page = st.navigation(
    [
        st.Page("views/classify.py", title="Classify", icon=":material/category:", default=True),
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
