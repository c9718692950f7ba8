"""The simplex method's settings. They are saved with the task, since its metric uses them too."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from common import state
from common.mirror import mirror
from fewshot.simplex.settings import MAX_CROPS, SimplexSettings


def show(current: SimplexSettings) -> None:
    changes = state.task().settings.simplex

    def save(name: str, value: object) -> None:
        state.change_settings(simplex=changes | {name: value})

    def control(widget: Callable[..., Any], label: str, name: str, *limits: Any, **options: Any) -> None:
        value = type(limits[0])(getattr(current, name))
        widget(label, *limits, **mirror(f"simplex_{name}", value, partial(save, name)), **options)

    with st.grid(5, min_column_width=150, gap="medium"):
        control(st.slider, "Crops", "crops", 8, MAX_CROPS, step=8, help="How many random parts of the photo are read.")
        control(st.slider, "λ", "lam", 0.0, 0.9, step=0.01, help="Higher draws the vertices towards each other.")
        help_text = "An object is added while the error falls by this factor. Lower finds more objects."
        control(st.slider, "Threshold", "threshold", 1.0, 3.0, step=0.01, help=help_text)
        help_text = "For the simplex metric: 1 matches an object alone, and 0 the average of the whole photo."
        control(st.slider, "Mix", "mix", 0.0, 1.0, step=0.05, help=help_text)
        control(st.number_input, "Seed", "seed", 0, 2**32 - 1, help="Another seed draws other crops.")
    with st.container(horizontal=True, vertical_alignment="center"):
        st.toggle(
            "The paper's settings",
            **mirror("simplex_paper", changes.get("paper", False), partial(save, "paper")),
            help="200 crops, each cut out and encoded as an image, and a threshold of 1.5. Takes seconds a photo. "
            "What you changed above stays changed.",
        )
        st.button(
            "Reset", on_click=state.change_settings, kwargs={"simplex": {}}, disabled=changes in ({}, {"paper": False})
        )
