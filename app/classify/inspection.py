"""The Classify page's panel for good and faulty photos: which class is good, and the trade between the two mistakes."""

from contextlib import suppress
from typing import TYPE_CHECKING

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from common import fitted, state
from common.mirror import mirror
from common.text import plain
from fewshot.errors import InputError
from fewshot.tasks.examples import FEWEST_GOOD
from fewshot.tasks.settings import NO_GOOD_CLASS

if TYPE_CHECKING:
    from fewshot.classifier.model import Model

Aim = tuple[float | None, float | None]  # the settings `catch` and `keep_good`

_NO_AIM: Aim = (None, None)
_AIMS: list[Aim] = [(0.98, None), (0.9, None), _NO_AIM, (None, 0.9), (None, 0.98)]
_AUTOMATIC, _NO_CLASS = "automatic", "none"  # a class's option is its name after a space, so none can be mistaken


def show(place: DeltaGenerator) -> None:
    task = state.task()
    if not fitted.can_classify():
        return
    model = fitted.classifier()
    if not model.gives_verdicts_:
        place.info(
            f"One class needs {FEWEST_GOOD} different examples before any photo can pass or fail.",
            icon=":material/info:",
        )
        return
    candidates = [label for label in task.filled_classes() if len(task.examples_of(label)) >= FEWEST_GOOD]
    if not candidates and not task.settings.good:
        return
    with place, st.expander("Good or faulty", model.good_ is not None, icon=":material/rule:", key="inspection"):
        if len(model.classes_) > 1:
            _choose_good(model, candidates)
        if model.good_ is not None:
            _choose_aim(model)


def _choose_good(model: "Model", candidates: list[str]) -> None:
    def words(option: str) -> str:
        if option == _AUTOMATIC:
            return "Automatic"
        return "None" if option == _NO_CLASS else option[1:]

    def save(option: str) -> None:
        good = {_AUTOMATIC: None, _NO_CLASS: NO_GOOD_CLASS}.get(option, option[1:])
        state.change_settings(good=good, catch=None, keep_good=None)

    chosen = state.task().settings.good
    current = {None: _AUTOMATIC, NO_GOOD_CLASS: _NO_CLASS}.get(chosen, f" {chosen}")
    options = list(dict.fromkeys([_AUTOMATIC, _NO_CLASS, *(f" {label}" for label in candidates), current]))
    about = "If the other classes are faults of this one, it counts how far each part of a photo is from its examples."
    st.selectbox("The good class", format_func=words, help=about, **mirror("good_class", current, save, options))
    if chosen is None:
        st.caption("No class counts as good now." if model.good_ is None else f"That is **{plain(model.good_)}** now.")


def _choose_aim(model: "Model") -> None:
    def save(aim: Aim) -> None:
        """The good class is fixed with it, so that more examples of faults can't take the aim away."""
        state.change_settings(good=model.good_, catch=aim[0], keep_good=aim[1])

    settings = state.task().settings
    asked, in_use = (settings.catch, settings.keep_good), (model.catch, model.keep_good)
    outcomes = {}
    for aim in dict.fromkeys([*_AIMS, in_use]):
        with suppress(InputError):  # there are too few faulty photos for it
            tally = model.trade(catch=aim[0], keep_good=aim[1])
            caught = f"Catches {tally.caught:,} of {tally.faulty:,} faulty, keeps" if tally.faulty else "Keeps"
            outcomes[aim] = f"{caught} {tally.kept:,} of {tally.good:,} good"
    st.radio(
        "Where to draw the line",
        format_func=_aim_words,
        captions=list(outcomes.values()),
        help="The counts are on your own labelled photos, each judged by the others.",
        **mirror("aim", in_use, save, list(outcomes)),
    )
    tally = model.trade(catch=model.catch, keep_good=model.keep_good)
    if 2 * tally.kept < tally.good:
        st.caption(":orange[This line fails most good photos. More examples of faults let it be drawn closer.]")
    if _AIMS[0] not in outcomes:
        waiting = f"“{plain(_aim_words(asked))}” is on hold. " if asked != in_use else ""
        st.caption(f"{waiting}Label three faulty photos to aim at a share of the faults.")


def _aim_words(aim: Aim) -> str:
    catch, keep_good = aim
    if catch is not None:
        return f"Catch {100 * catch:g}% of the faults"
    return "Balanced" if keep_good is None else f"Keep {100 * keep_good:g}% of the good"
