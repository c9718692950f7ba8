"""The Train page's form: data, recipe, encoder and devices for a new run."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from itertools import count as counting
from typing import Any

import streamlit as st

from common import data_picker, encoders, state, text, work
from common.text import count, plain
from fewshot.data.names import with_counts
from fewshot.encoders.registry import family_of, trained_encoders
from fewshot.errors import FewshotError, InputError
from fewshot.jobs import control, devices
from fewshot.jobs.folder import Job, list_jobs
from fewshot.matching.names import DEFAULT_TOP_M, SET_METRICS
from fewshot.training.classes import check_images, divide
from fewshot.training.recipes import RECIPES
from fewshot.training.settings import ARCHITECTURES, LIMITS, RunSettings, listed_path, parse_layout
from train import runs

_LAYOUTS = ("1-2-3-4", "2-2-3-3", "1-1-1-1", "0-0-0-10")
_HELD_BACK = (
    "Validation classes are never trained on. Accuracy on them shows how the model will do on classes that it "
    "hasn't met, and decides which weights are kept."
)


@dataclass
class _Launch:
    """A browser's start of a job. It goes on in its own thread when a second click begins a new run of the page."""

    lock: threading.Lock
    unshown: Job | None = None


def _launch() -> _Launch:
    return st.session_state.setdefault("launch", _Launch(threading.Lock()))


def await_launch() -> None:
    """Wait for a job that an earlier run of the page is still starting, and select it."""
    launch = _launch()
    with launch.lock:
        if launch.unshown:
            runs.select(launch.unshown.id)
            launch.unshown = None


def show() -> None:
    st.subheader("New run")
    picked = data_picker.pick("train", with_task=True, default=None if _task_suits() else data_picker.SAMPLE)
    is_ready = picked is not None and _describe(picked)
    recipe = st.selectbox("Recipe", list(RECIPES), format_func=lambda name: RECIPES[name].title, **work.kept("recipe"))
    st.caption(RECIPES[recipe].help)
    from_scratch = not RECIPES[recipe].starts_from
    encoder = st.selectbox(
        "Architecture" if from_scratch else "Start from", _encoders(recipe), **work.kept(f"start_{recipe}")
    )
    chosen = _devices()
    free, about = _free_name(encoder), "What the lists of models will call it."
    name = st.text_input("Name", placeholder=free, max_chars=60, help=about, **work.kept("run_name")).strip()
    with st.expander("More settings", key="more_settings"):
        more: dict[str, Any] = _more_settings(recipe, encoder)
    asked = picked and picked.key, recipe, encoder, chosen, dict(more), name
    started, started_as = st.session_state.get("started", (None, None))
    is_running = started == asked and any(
        job.settings.name == started_as and job.status.is_active for job in list_jobs()
    )
    why = "This very run is under way. Change a setting or the name to start another." if is_running else None
    can_start = is_ready and chosen and not is_running
    if not (
        st.button("Start training", type="primary", icon=":material/play_arrow:", disabled=not can_start, help=why)
        and can_start
    ):
        return
    assert picked
    name = name or free
    launch = _launch()
    try:
        more["layout"] = parse_layout(more["layout"]) if "layout" in more else None
        more |= picked.choices
        settings = RunSettings(str(picked.path or ""), str(listed_path(name)), encoder, recipe, chosen, **more)
        with launch.lock, st.spinner("Checking the settings…"), work.progress_bar("Copying the images") as progress:
            # Noted first, so that a second click, which cuts this run of the page short, finds it.
            st.session_state["started"] = asked, name
            launch.unshown = control.start(settings, picked.parts, progress)
    except FewshotError as error:
        text.show_error(error)
    else:
        st.rerun()


def _task_suits() -> bool:
    try:
        divide({"all": state.task().labelled()})
    except InputError:
        return False
    return True


def _describe(picked: data_picker.Picked) -> bool:
    """Say how the data will be divided, or why it can't be used."""
    try:
        parts = work.remember("train_division", (picked.source, picked.key), lambda: divide(picked.parts))
        with work.progress_bar("Checking the images") as progress:
            faults = work.remember(
                "train_check", (picked.source, picked.key), lambda: check_images(picked.parts, 0, progress)
            )
    except InputError as error:
        st.warning(text.plain(f"{error} Add more, or choose other data."), icon=":material/warning:")
        return False
    train, val = (f"{count(len(set(p.labels)), 'class', 'classes')} ({count(len(p.photos), 'image')})" for p in parts)
    st.caption(
        f"{train} to train on, and {val} for validation.",
        help=f"{_HELD_BACK} {plain(with_counts([*parts[0].labels, *parts[1].labels], 100))}.",
    )
    if len(set(parts[0].labels)) < 10 or len(parts[0].photos) < 300:
        st.caption("That is enough to try this page. A real gain takes dozens of classes and about 1,000 photos.")
    data_picker.show_problems(faults)
    return True


def _encoders(recipe: str) -> list[str]:
    if not (start := RECIPES[recipe].starts_from):
        return list(ARCHITECTURES)
    names = []
    for name in encoders.names():
        with suppress(InputError):  # a damaged checkpoint is no start
            names += [name] * (family_of(name) in start)
    return names


@st.cache_data(show_spinner="Looking for GPUs…")
def _has_accelerator() -> bool:
    return bool(_accelerators())


@st.cache_data(ttl=60, show_spinner=False)
def _accelerators() -> list[devices.Device]:
    return devices.accelerators()


def _devices() -> tuple[str, ...]:
    if not _has_accelerator():
        st.info(
            f"No GPU was found, so this trains on the CPU ({devices.processor().details}).", icon=":material/memory:"
        )
        return ("cpu",)
    found = {device.id: device for device in [*_accelerators(), devices.processor()]}
    note = "Several GPUs share one run. Each device takes one run at a time, and later runs wait for their turn."
    chosen = st.multiselect("Devices", list(found), default=next(iter(found)), help=note, **work.kept("devices"))
    st.caption("  \n".join(text.plain(f"{device.id}: {device.details}") for device in found.values()))
    return tuple(chosen)


def _free_name(encoder: str) -> str:
    taken = {*trained_encoders(), *(job.settings.name for job in list_jobs())}
    stem = f"my-{encoder.removeprefix('my-')}"[:50]
    names = (f"{stem}-{number}" if number > 1 else stem for number in counting(1))
    return next(name for name in names if name not in taken)


def _more_settings(recipe: str, encoder: str) -> dict[str, Any]:
    """Fields of RunSettings. An empty box leaves the choice to the recipe."""

    def number(field: str, label: str, note: str) -> None:
        low, high = map(int, LIMITS[field])
        more[field] = st.number_input(
            label, low, high, None, placeholder="As in the recipe", help=note, **work.kept(f"run_{field}")
        )

    more: dict[str, Any] = {}
    if not RECIPES[recipe].starts_from:
        if encoder.startswith("setfeat"):
            note = "How many mappers read each of the network's four blocks. A mapper gives one view of a photo."
            more["layout"] = st.selectbox("Layout", _LAYOUTS, accept_new_options=True, help=note, **work.kept("layout"))
        number("epochs", "Epochs", "Passes over the images in stage one, which learns to name the training classes.")
    number("steps", "Steps", "Each step is an episode: a small practice task, with one example of a few classes.")
    number("batch", "Batch", "Images in a step. Fewer need less memory.")
    number("per_class", "Images a class", "Train on no more than this many of each class.")
    more["learning_rate"] = st.number_input(
        "Learning rate",
        0.0,
        None,
        None,
        1e-4,
        "%g",
        placeholder="As in the recipe",
        help="How far a step moves.",
        **work.kept("rate"),
    )
    more["metric"] = st.selectbox(
        "Train for the metric", list(SET_METRICS), help="Also used for validation.", **work.kept("run_metric")
    )
    if more["metric"] == "top-m":
        more["top_m"] = st.slider("Views that count in training (m)", 1, 10, DEFAULT_TOP_M, **work.kept("run_top_m"))
    if recipe in ("steer", "separate"):
        room = max(min(RunSettings.memory, round(devices.processor().total / 1e9 * 0.35, 1)), 0.5)
        note = "Images are kept in memory as the frozen layers saw them. Where not all fit, a random part is used."
        least, most = map(float, LIMITS["memory"])
        more["memory"] = st.number_input(
            "Memory for images, GB", least, most, room, 0.5, help=note, **work.kept("memory")
        )
    elif recipe != "adapt":
        more["flip"] = st.checkbox(
            "Mirror images at random", True, help="Turn off where left and right matter.", **work.kept("flip")
        )
        if _has_accelerator():
            more["compile"] = st.checkbox(
                "Compile", True, help="A slow first step on a GPU, then quicker ones.", **work.kept("compile")
            )
    more["seed"] = st.number_input(
        "Seed", 0, int(LIMITS["seed"][1]), help="The same seed repeats a run.", **work.kept("run_seed")
    )
    return more
