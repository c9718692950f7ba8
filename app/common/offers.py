"""A download whose file is made only when its button is pressed."""

from collections.abc import Callable

import streamlit as st


def offer(label: str, make: Callable[[], bytes], name: str, icon: str, help: str, disabled: bool = False) -> None:
    st.download_button(
        label, make, name, icon=f":material/{icon}:", help=help, disabled=disabled, on_click="ignore", width="stretch"
    )
