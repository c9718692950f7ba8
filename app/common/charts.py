"""What the Plotly charts share."""

from typing import Any

import streamlit as st

# Okabe and Ito's colour-blind-safe set first, then Paul Tol's.
_PALETTE = (
    "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #999933 #882255 #777777 #6f5bd0 "
    "#44aa99 #aa4499 #ddcc77 #117733 #cc6677 #88ccee #a6611a #ee3377 #33bbee #bbbbbb"
)
MARGIN = {"t": 20, "b": 10, "l": 10, "r": 10}


def colour(index: int) -> str:
    colours = _PALETTE.split()
    return colours[index % len(colours)]


def show(figure: Any, key: str, alt: str, height: int, **options: Any) -> Any:
    figure.update_layout(height=height, margin=MARGIN)
    return st.plotly_chart(figure, config={"displayModeBar": False}, key=key, alt=alt, **options)
