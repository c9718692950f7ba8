"""Why a photo got its answer, for the Saliency page and for "Look inside". Imported only once the model has loaded."""

from typing import Any

import streamlit as st
from PIL import Image
from torch import Tensor

from common import fitted, state, work
from common.pictures import large
from common.text import plain
from fewshot.classifier.answers import Answer
from fewshot.classifier.model import Model
from fewshot.data.names import NONE_OF_THESE
from fewshot.explain import heatmaps
from fewshot.explain.reasons import Reasons, leads, membership, reasons
from fewshot.explain.saliency import MAP_SIDE
from fewshot.explain.sheet import Tile
from fewshot.matching.names import DEFAULT_METRIC, SET_METRICS
from fewshot.photos.decoding import to_bytes
from fewshot.photos.sources import Box, Photo
from fewshot.tasks.annotations import Item

_TALLEST = 420  # pixels, on the page


class Canvas:
    """Draws maps over their photos, and keeps what it drew in `rows`, for the download."""

    def __init__(self, opacity: float = heatmaps.OPACITY) -> None:
        self.opacity, self.rows = opacity, list[list[Tile]]()
        self._width = _TALLEST  # of the last picture

    def new_row(self) -> None:
        self.rows.append([])

    def picture(self, image: Image.Image, caption: str) -> None:
        self._width = max(1, _TALLEST * image.width // image.height)
        with st.container(width=self._width):  # never more than the column's
            st.image(to_bytes(image), width="stretch", output_format="JPEG", alt=caption)
        if not self.rows:
            self.new_row()
        self.rows[-1].append((image, caption))

    def map(
        self,
        photo: Photo,
        heat: Tensor,
        caption: str,
        signed: bool = False,
        window: Box | None = None,
        peak: float | None = None,
    ) -> None:
        has_signal = heatmaps.has_signal(heat)
        picture = heatmaps.overlay(large(photo, MAP_SIDE), heat, self.opacity, signed, window, peak)
        self.picture(picture, caption if has_signal else f"No signal. {caption}")
        if not has_signal:
            st.caption("No signal: no place counts more than another.")

    def legend(self, signed: bool, low: str, high: str) -> None:
        """Under the last picture."""
        with st.container(width=self._width, gap="xxsmall"):
            st.image(heatmaps.legend(signed, (512, 14)), width="stretch", output_format="PNG", alt=f"{low} to {high}")
            with st.container(horizontal=True, horizontal_alignment="distribute", wrap=False):
                for end in (low, high):
                    st.caption(plain(end), width="content", wrap=False)


def show_if_taught(item: Item) -> None:
    if item.is_example:
        st.info("This photo is one of the examples, so the model has learnt its label and it matches itself.")


def mapped_classifier() -> Model:
    """The task's own or, where its metric reads crops and so gives no maps, the same with the default metric."""
    return fitted.classifier(None if state.task().settings.metric in SET_METRICS else DEFAULT_METRIC)


def rivals(item: Item, ranked: list[Any], label: Any) -> list[Any]:
    """The other classes. The one to set against `label` is first: the answer, the true class, or the runner-up."""
    likely = [ranked[0], item.label, *ranked]
    return [one for one in dict.fromkeys(likely) if one != label and one in ranked]


def of_pair(model: Model, photo: Photo, label: str, rival: str, technique: str | None = None) -> Reasons:
    def make() -> Reasons:
        with work.progress_bar("Comparing the classes") as progress:
            return reasons(model, photo, label, rival, technique, progress)

    return work.remember("reasons", (model, photo.key, label, rival, technique), make)


def show_lead(canvas: Canvas, photo: Photo, found: Reasons, label: str, rival: str, own: Model) -> None:
    """The numbers are always those of the task's `own` classifier."""
    st.markdown(f"**Why {plain(label)} and not {plain(rival)}**", wrap=False)
    canvas.map(photo, found.lead_map, f"{label} and not {rival}", signed=True)
    canvas.legend(True, f"For {rival}", f"For {label}")
    parts = {source: round(value, 1) for source, value in leads(own, photo, label, rival).items()}
    total, sources = sum(parts.values()), ", ".join(f"{value:+z.1f} from {source}" for source, value in parts.items())
    st.caption(f"{plain(label)} {'leads' if total >= 0 else 'trails'} by {abs(total):.1f} in log-odds: {sources}.")


def show_refusal(canvas: Canvas, model: Model, photo: Photo, answer: Answer, technique: str | None = None) -> None:
    found = work.remember("refusal", (model, photo.key, technique), lambda: membership(model, photo, technique))
    closest = str(answer.label)
    st.markdown(f"**Why {NONE_OF_THESE.lower()}**", wrap=False)
    canvas.map(photo, found.map, f"Unlike {closest}", signed=True)
    canvas.legend(True, f"Unlike {closest}", f"Like {closest}")
    words = f"Its likeness to {plain(closest)} is {found.score:.1f}, where a usual member has 0."
    words += f" Below {found.cutoff:.1f} a photo is refused."
    if round(found.taught, 1) < 0:
        words += f" Photos that you marked “{NONE_OF_THESE}” account for {found.taught:.1f} of it."
    st.caption(words)


def show_differences(canvas: Canvas, model: Model, photo: Photo, answer: Answer) -> None:
    """For a task with a good class."""
    good = plain(model.good_)
    st.markdown(f"**Where it differs from {good}**", wrap=False)
    if answer.fault_map is None:
        st.caption("This model compares whole photos, so it can't show places. The other two in the sidebar can.")
    else:
        canvas.picture(heatmaps.fault_overlay(large(photo, MAP_SIDE), answer.fault_map), "Where it differs")
        st.caption(f"The redder a place is, the less it is like any place in the examples of {good}.")
    if model.gives_verdicts_ and (inspection := model.scorer_.inspection):
        st.caption(f"Its score is {answer.score:.1f}. Below {-inspection.threshold(model.keep):z.1f} it isn't {good}.")
    else:
        st.caption("With under three different examples, nothing says how far is too far.")
