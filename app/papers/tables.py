"""The papers' tables, each with a button that rebuilds it."""

from collections.abc import Mapping, Sequence

import streamlit as st

from common import data_picker, encoders, work
from common.text import count, plain, show_error
from fewshot.data.labelled import Labelled
from fewshot.encoders.registry import ENCODERS
from fewshot.errors import InputError
from fewshot.evaluation.papers import Table, rebuild
from fewshot.evaluation.plan import Plan, usable

_EPISODES = 2000


def show(tables: Sequence[Table]) -> None:
    st.subheader("3. Rebuild the tables")
    top = st.container(horizontal=True, vertical_alignment="bottom")
    if (picked := data_picker.pick("papers", with_task=True, default=data_picker.SAMPLE, switch=top)) is None:
        return
    with top:
        names = [name for name in reversed(ENCODERS) if name.startswith("setfeat")] + encoders.names()
        name = st.selectbox("Network", list(dict.fromkeys(names)), width=170, **work.kept("paper_network"))
        shot = st.segmented_control("Examples", [1, 5], default=1, required=True, **work.kept("paper_shot"))
        most = st.number_input("Images a class", 2, 10_000, 60, width=140, **work.kept("paper_images"))
        part, data = data_picker.choose_part(picked, "papers")
    st.caption(
        "The papers' figures are for their own data, named under each table. Give that data to compare like with like."
    )
    for table in tables:
        held = st.session_state.setdefault("rebuilt", {})
        asked = picked.key, part, most, shot, encoders.identity(name)
        with st.container(border=True, key=f"table_{tables.index(table)}"):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"**{table.title}**")
                pressed = st.button("Rebuild", key=f"rebuild_{table.title}", icon=":material/play_arrow:")
            if pressed:
                try:
                    held[table.title] = asked, *_rebuild(table, name, data.first(most), shot)
                except InputError as error:
                    show_error(error)
            ran, plan, ours = held.get(table.title, (None, None, None))
            _table(table, name, shot, ours if ran == asked else {})
            method = (
                f" Ours: {plan.way}-way, {plan.queries} queries a class, {plan.episodes:,} episodes."
                if ran == asked
                else ""
            )
            st.caption(f"The paper: 5-way, on {table.data}.{method} {table.gap}")


def _rebuild(table: Table, name: str, data: Labelled, shot: int) -> tuple[Plan, dict[str, str]]:
    with work.progress_bar("Checking the images") as progress:
        data = usable(data, progress)
    plan = Plan.for_data(data, shot, _EPISODES)
    found = rebuild(
        table, encoders.by_name(name), plan.fit(data, True), plan, lambda label: work.progress_bar(plain(label))
    )
    return plan, {
        row.label: (estimate.percent() if estimate else "too few images")
        + f" ({count(images, 'image')})" * (row.lam is not None)
        for row, images, estimate in found
    }


def _table(table: Table, name: str, shot: int, ours: Mapping[str, str]) -> None:
    source = name if name in table.encoders else table.encoders[0]
    rows = []
    for row in table.rows:
        figures = row.published.get(source, ())[shot > 1 :]
        rows.append(
            {
                "Row": row.label,
                f"The paper, % ({source})": f"{figures[0]:.2f}" if figures else "none given",
                f"Ours, % ({plain(name)})": ours.get(row.label, ""),
            }
        )
    st.table(rows, border="horizontal")
