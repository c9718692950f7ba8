"""The papers' tables, each with a button that rebuilds it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import streamlit as st

from common import data_picker, encoders, work
from common.text import count, plain, show_error
from fewshot.data.labelled import Labelled
from fewshot.encoders.registry import ENCODERS
from fewshot.evaluation.papers import SETFEAT_TABLES, SIMPLEX_TABLES, Rebuilt, Table, records
from fewshot.storage.tables import csv_bytes
from papers import rebuilding
from papers.rebuilding import Rebuild

_REFRESH_SECONDS = 1
_KEYS = {table.title: f"table_{number}" for number, table in enumerate((*SETFEAT_TABLES, *SIMPLEX_TABLES))}


class _Wish(NamedTuple):
    """What the controls ask for."""

    network: str
    shot: int
    data: Labelled | None  # None while the user has yet to give any
    about: str
    asked: object


def show(tables: Sequence[Table]) -> None:
    st.subheader("Rebuild the tables")
    wish = _controls()
    st.caption(
        "The papers' figures are for their own data, named under each table. Give that data to compare like with like."
    )
    jobs = {title: rebuilding.last(f"rebuilt_{key}") for title, key in _KEYS.items()}
    for table in tables:
        is_active = (job := jobs[table.title]) is not None and job.doing is not None
        with st.container(border=True, key=_KEYS[table.title]):
            st.fragment(_show_table, run_every=_REFRESH_SECONDS if is_active else None)(table, wish, is_active)


def _controls() -> _Wish:
    top = st.container(horizontal=True, vertical_alignment="bottom")
    picked = data_picker.pick("papers", with_task=True, default=data_picker.SAMPLE, switch=top)
    with top:
        names = [name for name in reversed(ENCODERS) if name.startswith("setfeat")] + encoders.names()
        name = st.selectbox("Network", list(dict.fromkeys(names)), width=170, **work.kept("paper_network"))
        shot = st.segmented_control("Examples", [1, 5], default=1, required=True, **work.kept("paper_shot"))
        most = st.number_input("Images a class", 2, 10_000, 60, width=140, **work.kept("paper_images"))
        if picked is None:
            return _Wish(name, shot, None, "", None)
        part, data = data_picker.choose_part(picked, "papers")
    about = picked.source.lower() + ("" if part == "all" else f", {part} part")
    return _Wish(name, shot, data.first(most), about, (picked.key, part, most, shot, encoders.identity(name)))


def _show_table(table: Table, wish: _Wish, was_active: bool) -> None:
    key = _KEYS[table.title]
    job = rebuilding.last(f"rebuilt_{key}")
    doing = job and job.doing
    if bool(doing) != was_active:
        st.rerun()  # the whole page, so that polling starts or ends
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{table.title}**")
        if job and any(row.result for row in job.rows) and not doing:
            _download(table, job)
        if job and doing:
            st.button("Stop", key=f"stop_{key}", on_click=setattr, args=(job, "must_stop", True))
        pressed = st.button(
            "Rebuild", key=f"rebuild_{key}", icon=":material/play_arrow:", disabled=wish.data is None or bool(doing)
        )
    if pressed and wish.data and not doing:
        fresh = Rebuild(wish.asked, wish.about, wish.network, wish.shot)
        rebuilding.start(f"rebuilt_{key}", fresh, table, encoders.by_name(wish.network), wish.data)
        st.rerun()
    if doing:
        st.progress(doing[1], plain(doing[0]))
    rows = list(job.rows) if job else []
    if job:
        _remarks(job, rows, is_outdated=wish.data is not None and job.asked != wish.asked)
    _figures(table, (job or wish).network, (job or wish).shot, rows)
    st.caption(f"The paper: 5-way, on {table.data}. {_method(job, rows) if job else ''} {table.gap}")


def _remarks(job: Rebuild, rows: list[Rebuilt], is_outdated: bool) -> None:
    from fewshot.evaluation.run import warnings_of

    if job.error:
        show_error(job.error)
    for warning in warnings_of(row.result for row in rows if row.result):
        st.warning(plain(warning), icon=":material/warning:")
    if is_outdated:
        st.caption(":orange[The data or the settings have changed since. Press **Rebuild** to bring this up to date.]")
    data_picker.show_problems(job.problems)


def _method(job: Rebuild, rows: list[Rebuilt]) -> str:
    if not (plans := [row.result.episodes.plan for row in rows if row.result]):
        return ""
    plan = plans[0]
    fewer = " With fewer classes, ours is the easier task." if plan.way < 5 else ""
    episodes = f"{plan.episodes:,} {plan.way}-way {plan.shot}-shot episodes"
    return f"Ours: {episodes} on {plain(job.about)}, with 95% intervals for other images of these classes.{fewer}"


def _figures(table: Table, network: str, shot: int, rebuilt: list[Rebuilt]) -> None:
    ours, lines = {}, []
    for row, images, result in rebuilt:
        accuracy = result.overall().percent() if result else "too few images"
        ours[row.label] = accuracy if row.lam is None else f"{accuracy}, on {count(images, 'image')}"
    for row in table.rows:
        source, figure = table.published(row, network, shot)
        lines.append(
            {
                "Row": row.label,
                f"The paper, % ({source})": "none given" if figure is None else f"{figure:.2f}",
                f"Ours, % ({plain(network)})": ours.get(row.label, ""),
            }
        )
    st.table(lines, border="horizontal")


def _download(table: Table, job: Rebuild) -> None:
    def made() -> bytes:
        from fewshot.evaluation.export import as_table

        return csv_bytes(*as_table(records(table, job.rows)))

    name, file_name = _KEYS[table.title], "-".join(re.findall(r"\w+", table.title.lower()))
    st.download_button(
        "Download",
        made,
        f"{file_name}.csv",
        "text/csv",
        key=f"download_{name}",
        icon=":material/download:",
        on_click="ignore",
    )
