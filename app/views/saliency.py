import streamlit as st

from ui import saliency

with st.container(gap=None):
    st.title("Saliency")
    st.caption("Which parts of a photo make it match a class. The brighter a place, the more it counts.")
saliency.show()
