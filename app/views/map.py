import streamlit as st

from ui import map_page

with st.container(gap=None):
    st.title("Map")
    st.caption("Photos that the model finds alike lie close together.")
map_page.show()
