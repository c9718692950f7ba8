"""SAM on a page: its download, and the simplex's vertices where that fails."""

import time
from typing import TYPE_CHECKING

import streamlit as st

from common import encoders, text, work
from fewshot.errors import DownloadError
from fewshot.photos.sources import Photo

if TYPE_CHECKING:
    from fewshot.outlines.candidates import Candidates, Vertices

_PATIENCE = 0.3  # seconds


def download() -> None:
    """Fetch SAM if it isn't here yet, under a progress bar. A click stops that, and the next run goes on with it."""
    from fewshot.outlines.sam import download_sam

    with work.progress_bar("Downloading the model that outlines things, once (MB)") as progress:
        download_sam(progress)


def candidates(photo: Photo, may_download: bool = True) -> "Candidates | Vertices":
    from fewshot.outlines.candidates import Candidates, Vertices

    if may_download and not st.session_state.get("has_no_outlines"):
        try:
            download()
            with st.spinner("Outlining the things in this photo…"):
                if not work.is_remembered("candidates", photo.key):
                    time.sleep(_PATIENCE)  # SAM can't be stopped, so someone who is only passing through goes first
                    work.give_way()
                return work.remember("candidates", photo.key, lambda: Candidates(photo))
        except DownloadError as error:
            st.session_state["has_no_outlines"] = True
            text.note(f"{error} Clicks get the simplex method's rougher boxes. Refresh the page to try again.")
    encoder = encoders.current()
    return work.remember("vertices", (encoder, photo.key), lambda: Vertices(encoder, photo))


def prepare(found: "Candidates | Vertices") -> None:
    """Once the page is drawn, so that the first click is as quick as the rest."""
    from fewshot.outlines.candidates import Candidates

    if isinstance(found, Candidates):
        work.give_way()
        found.prepare()
