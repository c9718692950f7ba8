import streamlit as st

from ui import episodes

with st.container(gap=None):
    st.title("Episodes")
    st.caption("How accurate is it on your data? An *episode* is a small random task; many of them give a fair figure.")
episodes.show()
