"""The Saliency page: its controls, and the work that they ask for."""

from typing import TYPE_CHECKING

import streamlit as st

from common import fitted, photo_choice, state, work
from common.text import plain
from fewshot.classifier.answers import Answer
from fewshot.classifier.outcomes import Outcome
from fewshot.explain.techniques import SIGNED, TECHNIQUES
from fewshot.matching.names import DEFAULT_METRIC, SET_METRICS
from fewshot.tasks.annotations import Item

if TYPE_CHECKING:
    from streamlit.delta_generator import DeltaGenerator

    from fewshot.classifier.model import Model


def show(head: "DeltaGenerator") -> None:
    task, model = state.task(), _classifier()

    from fewshot.explain.saliency import contrast, explain
    from saliency.maps import Maps

    encoder, examples = model.method_.encoder, [item.photo for item in task.examples]
    items = photo_choice.task_photos(task)
    if not task.queries:
        st.info("The task has no photos to classify yet, so this is an example. Add some on the Classify page.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        item = items[index := photo_choice.choose(items, lambda: photo_choice.first_untaught(task))]
        photo, given = item.photo, fitted.outcomes()[1][index] if task.in_pile(item) else None
        answer = given.answer if given and isinstance(given.answer, Answer) else model.answer(photo)
        ranked = list(dict.fromkeys([answer.label, *(label for label, _ in answer.runners_up), *model.ranked(photo)]))
        scope = hash((photo.key, *ranked))
        label = st.selectbox("Class", ranked, key=f"class_{scope}", width=170, help="The answer is first.")
        others = sorted((one for one in ranked if one != label), key=lambda one: not task.examples_of(one))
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

    _verdict(item, answer, given, label, rival)
    if bare := [one for one in (label, rival) if not task.examples_of(one)]:
        st.info(f"“{plain(bare[0])}” has no example to compare with. This is where the name fits.")
        Maps.show_name(model, photo, label, opacity / 100)
        return

    asked = model, photo.key, label, technique
    with work.progress_bar("Making the maps") as progress:
        found = work.remember("maps", asked, lambda: explain(model, photo, label, examples, technique, progress))
    with work.progress_bar("Comparing the classes") as progress:
        lead = work.remember("lead", (asked, rival), lambda: contrast(model, photo, label, rival, technique, progress))
    maps = Maps(encoder, found, photo, examples, label, opacity / 100)
    margin = found.match.score - model.match(photo, rival).score
    maps.show_overall(lead, rival, model.metric, margin, None if technique in SIGNED else TECHNIQUES[default][0])
    if label in model.names_used_ and st.toggle("Show where the name fits", **work.kept("name_map")):
        Maps.show_name(model, photo, label, opacity / 100)
    maps.show_mappers()
    title = f"{photo.short_name} as {label}: {encoder.name}, {model.metric}, {TECHNIQUES[technique][0]}"
    head.download_button(
        "Download the sheet",
        lambda: maps.sheet(title),
        "saliency.svg",
        "image/svg+xml",
        icon=":material/download:",
        on_click="ignore",
    )


def _classifier() -> "Model":
    """The task's own or, where its metric has no term for each mapper, the same with sum-min."""
    if (metric := state.task().settings.metric) in SET_METRICS:
        return fitted.classifier()
    st.info(f"{plain(metric)} compares crops and not mappers, so this page explains {DEFAULT_METRIC}'s terms instead.")
    return fitted.classifier(DEFAULT_METRIC)


def _verdict(item: Item, answer: Answer, given: Outcome | None, label: str, rival: str) -> None:
    """What Classify said, and what the lead of one class over the other is made of."""
    from fewshot.explain.saliency import evidence

    model = fitted.classifier()
    closest = "" if answer.known else f" (closest: {plain(answer.label)})"
    words = [f"The model's answer: **{plain(answer.shown)}**{closest}."]
    if given and given.is_labelled:
        words.append(f"You said **{plain(given.shown)}**.")
    elif item.label is not None:
        words.append(f"Its true class: **{plain(item.label)}**.")
    asked = model, item.photo.key, label, rival
    parts = work.remember("evidence", asked, lambda: evidence(model, item.photo, label, rival))
    sources = ", ".join(f"{value:+.1f} from {source}" for source, value in parts.items())
    st.markdown(" ".join(words) + f"  \n{plain(label)} against {plain(rival)}: {sources}.")
