import streamlit as st

from common import access
from common.text import page_head
from train import form, runs

page_head(
    "Train",
    "Make a model that is better at your kind of photo. You don't need this to classify, "
    "and a run goes on after you close this tab or the app.",
)

if not access.allowed("training"):
    st.info(
        "Training is closed, because this server is open to other machines. "
        "Its operator can turn it on by starting it with `FEWSHOT_ALLOW=training`.",
        icon=":material/lock:",
    )
    st.stop()

form.await_launch()
left, right = st.columns([1, 1.4], gap="medium")
with right:  # first, since the form may wait for a list of GPUs or a large folder
    runs.show()
with left:
    form.show()
