"""The Saliency page: its controls, and the work that they ask for."""

from typing import TYPE_CHECKING, Any

import streamlit as st

from common import fitted, photo_choice, state, work
from common.text import plain
from fewshot.classifier.answers import Answer
from fewshot.classifier.outcomes import outcome_of
from fewshot.explain.techniques import SIGNED, TECHNIQUES
from fewshot.tasks.annotations import Item

if TYPE_CHECKING:
    from streamlit.delta_generator import DeltaGenerator

    from common.reasons import Canvas
    from fewshot.classifier.model import Model


def show(head: "DeltaGenerator") -> None:
    task, own = state.task(), fitted.classifier()

    from common import reasons
    from saliency import maps

    boxes = photo_choice.task_boxes(task) if len(own.classes_) > 1 else []
    if not (items := [*photo_choice.task_photos(task), *boxes]):
        st.info("The task has no photos yet.", icon=":material/info:")
        st.page_link("classify/page.py", label="Add some on the Classify page", icon=":material/arrow_forward:")
        return
    if not task.queries:
        st.info("The task has no photos to classify yet, so this is an example. Add some on the Classify page.")
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls:
        item = items[photo_choice.choose(items, "saliency", lambda: photo_choice.first_untaught(task))]
    if is_box := item in boxes:
        own = fitted.box_classifier()
        st.caption("This is a box from the Find page, as the classifier reads it.")
    answer, canvas = own.answer(item.photo), reasons.Canvas()
    if len(own.classes_) == 1:
        _verdict(item, answer)
        first, second, _ = st.container(key="overall").columns(3)
        with first.container(gap="xxsmall"):
            maps.show_photo(canvas, item.photo)
        with second.container(gap="xxsmall"):
            reasons.show_differences(canvas, own, item.photo, answer)
        title = f"{item.photo.short_name} against {own.good_}: {own.method_.encoder.name}"
    else:
        title = _among_classes(canvas, controls, item, answer, own, own if is_box else reasons.mapped_classifier())
    head.download_button(
        "Download the sheet",
        lambda: maps.as_sheet(canvas, title),
        "saliency.svg",
        "image/svg+xml",
        icon=":material/download:",
        on_click="ignore",
    )


def _among_classes(
    canvas: "Canvas", controls: "DeltaGenerator", item: Item, answer: Answer, own: "Model", model: "Model"
) -> str:
    """Draws the maps of a task with several classes, and gives their title. `model` stands in where `own` has none."""
    from common import reasons
    from saliency import maps

    photo = item.photo
    ranked, default = own.ranked(photo), model.method_.encoder.network.technique
    with controls:
        scope = hash((photo.key, *ranked))
        kept: dict[str, Any] = {"width": 170, "persist_state": "session"}
        label = st.selectbox("Class", ranked, key=f"class_{scope}", help="The answer is first.", **kept)
        rival = st.selectbox("And not", reasons.rivals(item, ranked, label), key=f"rival_{scope}_{label}", **kept)
        technique = _technique(default)
        canvas.opacity = st.slider("Opacity", 0, 100, 60, 5, "%d%%", width=130, **work.kept("opacity")) / 100
    about = f"**{TECHNIQUES[technique][0]}.** {TECHNIQUES[technique][1]}"
    if technique not in SIGNED:
        about += f" It can't tell for from against, so only the mappers use it, and the rest {TECHNIQUES[default][0]}."
    st.caption(about)
    _verdict(item, answer)
    if model is not own:
        st.info(f"{plain(own.metric)} compares crops and gives no maps, so those below are of {model.metric}.")

    found = reasons.of_pair(model, photo, label, rival, technique)
    is_refused = answer.known is False and label == answer.label and model is own
    columns = iter(st.container(key="overall").columns(4 if is_refused else 3))
    with next(columns).container(gap="xxsmall"):
        maps.show_photo(canvas, photo)
    if is_refused:
        with next(columns).container(gap="xxsmall"):
            reasons.show_refusal(canvas, model, photo, answer, technique)
    with next(columns).container(gap="xxsmall"):
        maps.show_why(canvas, photo, found, label)
    with next(columns).container(gap="xxsmall"):
        reasons.show_lead(canvas, photo, found, label, rival, own)
    if len(found.leads) > 1 and model is own:  # a stand-in's parts wouldn't add up to the lead
        maps.show_parts(canvas, model, photo, answer, found)
    if label in model.names_used_ and st.toggle("Show where the name fits", **work.kept("name_map")):
        maps.show_name(canvas, model, photo, label)
    _mappers(canvas, model, item, label, technique)
    return f"{photo.short_name} as {label}: {model.method_.encoder.name}, {model.metric}, {TECHNIQUES[technique][0]}"


def _technique(default: str) -> str:
    return st.selectbox(
        "Method",
        list(dict.fromkeys([default, *TECHNIQUES])),
        format_func=lambda name: TECHNIQUES[name][0],
        width=190,
        help="The first is the default: it did best in tests of how faithful the maps are.",
        **work.kept(f"method_{default}"),
    )


def _mappers(canvas: "Canvas", model: "Model", item: Item, label: str, technique: str) -> None:
    from fewshot.explain.saliency import explain
    from saliency import maps

    task, photo = state.task(), item.photo
    if not task.examples_of(label):
        st.caption(f"“{plain(label)}” has only its name. Give it an example to see how each mapper matches that.")
        return
    st.subheader("Mapper by mapper")
    examples, asked = [one.photo for one in task.examples], (model, photo.key, label, technique)
    with work.progress_bar("Making the maps") as progress:
        found = work.remember("maps", asked, lambda: explain(model, photo, label, examples, technique, progress))
    maps.show_mappers(canvas, model.method_.encoder, model.metric, photo, found)


def _verdict(item: Item, answer: Answer) -> None:
    """What Classify said."""
    from common import reasons

    given, closest = outcome_of(item, answer), "" if answer.known else f" (closest: {plain(answer.label)})"
    words = [f"The model's answer: **{plain(answer.shown)}**{closest}."]
    if given.is_labelled:
        words.append(f"You said **{plain(given.shown)}**.")
    elif item.label is not None:
        words.append(f"Its true class: **{plain(item.label)}**.")
    st.markdown(" ".join(words))
    reasons.show_if_taught(item)
