"""The Saliency page: its controls, and the work that they ask for."""

from typing import TYPE_CHECKING

import streamlit as st

from common import fitted, pictures, state, work
from common.text import plain
from fewshot.explain.techniques import SIGNED, TECHNIQUES
from fewshot.matching.names import DEFAULT_METRIC, SET_METRICS
from fewshot.photos.sources import Photo

if TYPE_CHECKING:
    from streamlit.delta_generator import DeltaGenerator

    from fewshot.classifier.model import Model


def show(head: "DeltaGenerator") -> None:
    task, model = state.task(), _classifier()

    from fewshot.explain.saliency import contrast, explain
    from saliency.maps import Maps

    encoder, examples = model.method_.encoder, [item.photo for item in task.examples]
    photos = [item.photo for item in task.queries] + examples
    if not task.queries:
        st.info("The task has no photos to classify yet, so this is an example. Add some on the Classify page.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        photo = _choose_photo(photos)
        ranked = model.classes_[(-model.logits([photo])[0]).argsort(kind="stable")].tolist()
        scope = hash((photo.key, *ranked))
        label = st.selectbox("Class", ranked, key=f"class_{scope}", width=170, help="The best match is first.")
        others = [one for one in ranked if one != label]
        rival = st.selectbox("And not", others, key=f"rival_{scope}_{label}", width=170)
        default = encoder.network.technique
        technique = st.selectbox(
            "Method",
            list(dict.fromkeys([default, *TECHNIQUES])),
            format_func=lambda name: TECHNIQUES[name][0],
            key=f"technique_{default}",
            persist_state="session",
            width=190,
            help="The first is the default: it did best in tests of how faithful the maps are.",
        )
        opacity = st.slider("Opacity", 0, 100, 60, 5, "%d%%", key="opacity", persist_state="session", width=130)
    st.caption(f"**{TECHNIQUES[technique][0]}.** {TECHNIQUES[technique][1]}")

    asked = model, photo.key, label, technique
    with work.progress_bar("Making the maps") as progress:
        found = work.remember("maps", asked, lambda: explain(model, photo, label, examples, technique, progress))
    with work.progress_bar("Comparing the classes") as progress:
        lead = work.remember("lead", (asked, rival), lambda: contrast(model, photo, label, rival, technique, progress))
    maps = Maps(encoder, found, photo, examples, label, opacity / 100)
    margin = found.match.score - model.match(photo, rival).score
    maps.show_overall(lead, rival, model.metric, margin, None if technique in SIGNED else TECHNIQUES[default][0])
    maps.show_mappers()
    title = f"{photo.short_name} as {label}: {encoder.name}, {model.metric}, {TECHNIQUES[technique][0]}"
    head.download_button(
        "Download as PNG",
        lambda: maps.sheet(title),
        "saliency.png",
        "image/png",
        icon=":material/download:",
        on_click="ignore",
    )


def _classifier() -> "Model":
    """The task's own or, where its metric has no term for each mapper, the same with sum-min."""
    if (metric := state.task().settings.metric) in SET_METRICS:
        return fitted.classifier()
    st.info(f"{plain(metric)} compares crops and not mappers, so this page explains {DEFAULT_METRIC}'s terms instead.")
    return fitted.classifier(DEFAULT_METRIC)


def _select(photo: Photo) -> None:
    st.session_state["saliency_photo"] = photo


def _choose_photo(photos: list[Photo]) -> Photo:
    """The photo that this or another page last asked for, if the task has it."""
    wanted, index = st.session_state.get("saliency_photo"), 0
    if wanted:
        index = max(
            range(len(photos)),
            key=lambda i: (same := photos[i].digest == wanted.digest, same and photos[i].name == wanted.name),
        )
    with st.container(horizontal=True, gap="xxsmall", width="content", wrap=False):
        before, after = photos[index - 1], photos[(index + 1) % len(photos)]
        st.button(":material/chevron_left:", key="previous", help="Previous photo", on_click=_select, args=(before,))
        if st.button("Choose photo"):
            _photo_list(photos)
        st.button(":material/chevron_right:", key="next", help="Next photo", on_click=_select, args=(after,))
    return photos[index]


@st.dialog("Choose a photo", width="large")
def _photo_list(photos: list[Photo]) -> None:
    grid = st.grid(min_column_width=120)
    shown = pictures.page_of(photos, "saliency_page", 40)
    pictures.prefetch(shown)
    for index, photo in enumerate(shown):
        with grid.container(gap="xxsmall"):
            pictures.show(photo)
            if st.button(plain(photo.short_name[-18:]), key=f"explain_{index}", width="stretch", type="tertiary"):
                _select(photo)
                st.rerun()
