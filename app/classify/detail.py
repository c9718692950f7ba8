"""One photo, opened: the photo, its likely classes, and a way to say what it is."""

from typing import TYPE_CHECKING

import streamlit as st

from classify import classes, sections, why
from common import fitted, links, pictures, state, teaching, text
from common.text import percent, plain
from fewshot.classifier.answers import Answer
from fewshot.classifier.outcomes import Outcome
from fewshot.data.names import NONE_OF_THESE
from fewshot.errors import FewshotError
from fewshot.photos.decoding import to_bytes
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task

if TYPE_CHECKING:
    from fewshot.classifier.model import Model


@st.dialog("Photo", width="large", on_dismiss="rerun")
def show(photo_id: str) -> None:
    ids = [item.id for item in state.task().queries]
    if photo_id not in ids:  # it has been removed
        st.rerun()
    try:
        model, outcomes = fitted.outcomes()
        _body(state.task().queries[ids.index(photo_id)], outcomes[ids.index(photo_id)], model)
    except FewshotError as error:
        text.show_error(error)


def _body(item: Item, outcome: Outcome, model: "Model | None") -> None:
    answer, version = outcome.answer if isinstance(outcome.answer, Answer) else None, state.version()
    has_score = model is not None and model.good_ is not None and model.gives_verdicts_
    left, right = st.columns([5, 4], gap="medium")
    with left:
        picture = pictures.large(item.photo)
        if answer and answer.fault_map is not None and st.toggle("Show where it differs from the good examples", True):
            from fewshot.explain.heatmaps import fault_overlay

            picture = fault_overlay(picture, answer.fault_map)
        st.image(
            to_bytes(picture),
            width=min(460 * picture.width // picture.height, 720) or 1,
            output_format="JPEG",
            alt=item.photo.name,
        )
        st.caption(plain(item.photo.name))
    with right:
        if outcome.by_person:
            st.markdown(f"**{plain(outcome.shown)}** :green-badge[labelled by you]")
        elif outcome.by_group:
            st.markdown(f"**{plain(outcome.shown)}** :gray-badge[named with its group]")
        elif answer:
            st.markdown(why.verdict(answer) + (f" :gray-badge[score {answer.score:.1f}]" if has_score else ""))
        if _choose(item, outcome, answer):
            sections.hold_still(version)
            st.rerun()
        _links(item, can_explain=answer is not None)
    if answer and (inside := st.expander("Look inside", key="inside", on_change="rerun")).open:
        with inside:
            why.show(item, answer)


def _choose(item: Item, outcome: Outcome, answer: Answer | None) -> bool:
    """True once the user has said what it is."""
    task = state.task()
    for label, share in [(answer.label, answer.confidence), *answer.runners_up] if answer else ():
        with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall"):
            words = plain(label) + f" · {plain(percent(share))}" * bool(answer and answer.calibrated)
            if st.button(words, key=f"is_{item.id}_{label}", width="stretch", help="It is this."):
                teaching.teach([item], label)
                return True
            is_closest = answer and label == answer.label and answer.closest is not None
            for example in [task.examples[answer.closest]] if is_closest else task.examples_of(label)[:1]:  # type: ignore[union-attr, index]
                pictures.show(example.photo, 48)
    if teaching.it_is_a([item], f"teach_{item.id}"):
        return True
    is_own_label = item.said is not None and task.photos[item.said.photo_id].in_pile
    if item.said and not is_own_label:
        name = task.photos[item.said.photo_id].whole.short_name
        st.caption(f"This is the same image as your example {plain(name)}.")
    with st.container(horizontal=True, gap="xsmall"):
        if st.button(NONE_OF_THESE, key=f"refuse_{item.id}"):
            teaching.teach([item], None)
            return True
        if (is_own_label or item.said_of_group) and st.button("Leave it to the model", key=f"release_{item.id}"):
            state.apply(f"Left {item.photo.short_name} to the model", Task.leave_to_model, [item])
            return True
    return False


def _links(item: Item, can_explain: bool) -> None:
    with st.container(horizontal=True, gap="xsmall"):
        if can_explain and st.button("Saliency", icon=":material/blur_on:", type="tertiary", help="Which parts count."):
            links.to_saliency(item)
        if st.button("Objects", icon=":material/select_all:", type="tertiary"):
            links.to_objects(item)
        with st.popover("Rename", type="tertiary"):
            classes.name_field(item)
