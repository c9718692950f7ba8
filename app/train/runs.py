"""The Train page's runs: one in detail while it goes, and all of them side by side."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Literal

import streamlit as st

from common import state, text
from common.mirror import mirror
from common.text import count, plain
from fewshot.jobs import control
from fewshot.jobs.folder import Job, list_jobs
from fewshot.training.recipes import RECIPES
from fewshot.training.record import duration
from train import curves

REFRESH_SECONDS = 1.5
_LOG_LINES = 300
_COLOURS: dict[str, Literal["blue", "green", "red"]] = {"running": "blue", "finished": "green", "failed": "red"}


def select(job_id: str) -> None:
    st.session_state["shown_run"] = job_id


def show() -> None:
    st.subheader("Runs")
    active = _active(list_jobs())
    st.fragment(_runs, run_every=REFRESH_SECONDS if active else None)(active)


def _active(jobs: list[Job]) -> set[str]:
    return {job.id for job in jobs if job.status.is_active}


def _runs(active: set[str]) -> None:
    jobs = {job.id: job for job in list_jobs()}
    if _active(list(jobs.values())) != active:
        st.rerun()  # the whole page: polling starts or ends, and the sidebar may have a new encoder
    if not jobs:
        st.info(
            "No runs yet. Choose your data and press **Start training**. "
            "The run's curves appear here, and its result joins the list of models.",
            icon=":material/model_training:",
        )
        return
    chosen = wanted if (wanted := st.session_state.get("shown_run")) in jobs else next(iter(jobs))
    select(chosen)  # so that a run from another tab doesn't take its place
    with st.container(border=True, key="run_box"):
        with st.container(horizontal=True, vertical_alignment="center"):
            # Mirrored, since a second click on Start still carries the run that this box showed before.
            kept = mirror("run", chosen, select, list(jobs))
            st.selectbox("Run", format_func=lambda id: _title(jobs[id]), label_visibility="collapsed", **kept)
            st.badge(jobs[chosen].state.capitalize(), color=_COLOURS.get(jobs[chosen].state, "gray"))
            _actions(jobs[chosen])
        _detail(jobs[chosen])
    if len(jobs) > 1:
        _compare(jobs)


def _title(job: Job) -> str:
    return f"{job.settings.name} · {datetime.fromtimestamp(job.status.created):%d %b, %H:%M:%S}"


def _act(action: Callable[..., object], *arguments: object) -> None:
    with text.noting():
        action(*arguments)
    st.rerun()


def _actions(job: Job) -> None:
    if job.status.is_active:
        if st.button(
            "Stop",
            key=f"stop_{job.id}",
            icon=":material/stop:",
            disabled=job.state == "stopping",
            help="It can be resumed.",
        ):
            _act(control.stop, job)
        return
    if job.state != "finished" and st.button("Resume", key=f"resume_{job.id}", icon=":material/resume:"):
        _act(control.resume, job)
    with st.popover("Delete", type="tertiary", key=f"delete_{job.id}"):
        st.markdown(f"Delete the run **{plain(job.settings.name)}**, with its curves and log?")
        both = control.is_listed(job) and st.checkbox("Delete its model too", key=f"both_{job.id}")
        if st.button("Delete for good", key=f"for_good_{job.id}", type="primary"):
            _act(control.delete, job, both)


def _detail(job: Job) -> None:
    metrics, settings = job.metrics, job.settings
    if settings.recipe in RECIPES:
        facts = [RECIPES[settings.recipe].title, Path(settings.encoder).name, metrics.hardware, metrics.data]
        if metrics.passed_over:
            facts.append(f"{count(metrics.passed_over, 'file or class', 'files or classes')} passed over: see the log")
        st.caption(plain(" · ".join(filter(None, facts))))
    with st.container(key="run_standing"):
        _standing(job)
    with st.container(key="run_figures"):
        if metrics.before is not None:
            _figures(job)
            curves.show([job], "run")
    with st.expander("Log"), st.container(height=240, border=False, autoscroll=True):
        lines = job.folder.read_log()[0].splitlines()[-_LOG_LINES:]
        st.code("\n".join(lines) or "Nothing yet.", language=None, wrap_lines=True)


def _standing(job: Job) -> None:
    metrics = job.metrics
    if job.state == "failed":
        st.error(f"{plain(job.status.cause)}\n\n**What to try:** {plain(job.status.advice)}", icon=":material/error:")
    elif job.state == "queued":
        st.info(plain(job.summary()), icon=":material/hourglass_top:")
    elif job.state != "finished":
        st.progress(metrics.done / max(metrics.total, 1), plain(metrics.place()))
    elif metrics.kept_start:
        advice = "More classes, and more photos of each, help the most."
        if metrics.before == 1:
            advice = "The start already tells these classes apart, so you can classify with it as it is."
        st.warning(plain(f"{job.summary()} No new model was added. {advice}"), icon=":material/info:")
    else:
        st.success(plain(job.summary()), icon=":material/check_circle:")
        with st.container(horizontal=True):
            if control.is_listed(job) and st.button(
                "Classify with it", key=f"use_{job.id}", type="primary", icon=":material/category:"
            ):
                state.change_settings(encoder=job.settings.name)
                st.switch_page("classify/page.py")
            file_name = f"{job.settings.name}.safetensors"
            st.download_button(
                "Download", job.folder.result.read_bytes, file_name, key=f"result_{job.id}", icon=":material/download:"
            )


def _figures(job: Job) -> None:
    metrics, is_running = job.metrics, job.status.state == "running"
    grid = st.grid(4, min_column_width=110)
    before, after, speed, time = (grid.container() for _ in range(4))
    measure = f"Right answers among {metrics.way} validation classes, given one example of each."
    before.metric("Before", _share(metrics.before), help=measure)
    kept = _kept_accuracy(job)
    gain = None if kept is None or metrics.before is None else round(100 * (kept - metrics.before), 1)
    after.metric(
        "After" if job.state == "finished" else "Best so far",
        _share(kept),
        f"{gain:+} points" if gain else None,
    )
    speed.metric("Images a second", f"{metrics.images_per_second:,.0f}" if metrics.images_per_second else "–")
    seconds = metrics.seconds_left if is_running else metrics.seconds
    time.metric("Time left" if is_running else "Time spent", "–" if seconds is None else duration(seconds))


def _kept_accuracy(job: Job) -> float | None:
    """That of the weights which the run has kept."""
    return job.metrics.before if job.metrics.kept_start else job.metrics.best


def _share(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"


def _compare(jobs: dict[str, Job]) -> None:
    st.subheader("Side by side")
    rows = [
        {
            "Name": job.settings.name,
            "State": job.state,
            "Recipe": job.settings.recipe,
            "From": Path(job.settings.encoder).name,
            "Before": _share(job.metrics.before),
            "After": _share(_kept_accuracy(job)),
            "Steps": job.metrics.steps,
            "Time": duration(job.metrics.seconds),
        }
        for job in jobs.values()
    ]
    st.dataframe(rows, hide_index=True)
    chosen = st.multiselect(
        "Curves to compare",
        list(jobs),
        default=list(jobs)[:3],
        format_func=lambda id: _title(jobs[id]),
        max_selections=8,
        key=f"compared_{len(jobs)}",
        persist_state="session",
        help="Accuracies are comparable only between runs on the same data, and losses only within a recipe.",
    )
    if chosen:
        curves.show([jobs[id] for id in chosen], "compared")
