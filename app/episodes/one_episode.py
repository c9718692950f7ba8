"""One episode of the run, with its photos and answers."""

from dataclasses import replace
from itertools import product

import streamlit as st

from common import encoders, links, pictures, work
from common.text import plain
from episodes.compared import Compared, as_task
from fewshot.data.labelled import Labelled
from fewshot.evaluation.plan import Plan
from fewshot.photos.sources import Photo

_SHOWN_CLASSES, _SHOWN_PHOTOS = 10, 15


def show(data: Labelled, plan: Plan, source: object, compared: Compared) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        number = st.number_input("Episode", 1, plan.episodes, 1, width=150, **work.kept("episode"))
        pairs = list(product(compared.encoders, compared.metrics))
        name, metric = st.selectbox("With", pairs, format_func=", ".join, width=260, **work.kept("episode_with"))
        opening = st.button("Open as the current task", icon=":material/open_in_new:")
        verdict = st.container()
    chosen = replace(compared, encoders=[name], metrics=[metric])

    from fewshot.evaluation.run import Episodes

    episodes = Episodes(data, replace(plan, episodes=number))
    asked = source, plan, number, encoders.identity(name), chosen
    (result,) = work.remember("episode", asked, lambda: chosen.run(episodes.only(number - 1), study=False))
    if opening:
        links.to_classify(as_task(replace(result, episodes=episodes), number - 1))
    labels, answers = [episodes.classes[one] for one in episodes.drawn_classes[-1]], result.predictions[0].tolist()
    right = sum(row.count(place) for place, row in enumerate(answers))
    verdict.caption(f"{right:,} of {plan.way * plan.queries:,} right with {plain(result.name)}")
    for place in pictures.page_of(range(plan.way), "episode_classes", _SHOWN_CLASSES):
        photos = data.take(episodes.images[-1, place].tolist()).photos
        given = [labels[one] for one in answers[place]]
        _show_class(labels[place], photos[: plan.shot], list(zip(photos[plan.shot :], given, strict=True)))


def _show_class(label: str, examples: list[Photo], queries: list[tuple[Photo, str]]) -> None:
    """`queries` come with the class that each was given."""
    shown = sorted(queries, key=lambda query: query[1] == label)[:_SHOWN_PHOTOS]
    pictures.prefetch([photo for photo, _ in shown])
    left, rest = st.container(border=True).columns([1, 5])
    left.markdown(f"**{plain(label)}**", wrap=False)
    with left, st.container(horizontal=True, gap="xxsmall"):
        for photo in examples[:_SHOWN_PHOTOS]:
            pictures.show(photo, 96 if len(examples) == 1 else 48)
    is_cut = len(shown) < len(queries)
    rest.caption(f"Its queries, mistakes first: {len(shown)} of {len(queries)}" if is_cut else "Its queries")
    with rest, st.container(horizontal=True, gap="xsmall"):
        for photo, given in shown:
            with st.container(width=88, gap=None):
                pictures.show(photo)
                st.caption(":green[✓]" if given == label else f":red[✗ {plain(given)}]", wrap=False)
