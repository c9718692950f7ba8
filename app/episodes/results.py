"""What a run of episodes found. Imported only once the model has loaded."""

from collections.abc import Callable

import plotly.graph_objects as go
import streamlit as st

from common import charts, links, pictures, text, work
from common.text import chart_text, count, plain
from episodes.compared import as_task
from fewshot.evaluation import export, findings
from fewshot.evaluation.estimates import Estimate
from fewshot.evaluation.run import Episodes, Result, warnings_of
from fewshot.storage.tables import csv_bytes

_CHARTED_CLASSES = 40


def show(episodes: Episodes, results: list[Result]) -> None:
    plan, first, several = episodes.plan, results[0], len({one.encoder for one in results}) > 1
    with st.container(horizontal=True, vertical_alignment="center"):
        queries = count(plan.queries, "query", "queries")
        st.subheader(f"{plan.way}-way {plan.shot}-shot, {queries} a class, {count(plan.episodes, 'episode')}")
        _downloads(episodes, results)
    rows = [
        {"Encoder, metric": plain(one.name)} if several else {f"Metric, with {plain(first.encoder)}": one.metric_name}
        for one in results
    ]
    for row, result in zip(rows, results, strict=True):
        row["Accuracy, %"] = _unbroken(result.overall().percent())
        row["As in the papers"] = _unbroken(result.accuracy.percent())
        if len(results) > 1:
            row["Paired difference"] = "" if result is first else _verdict(result.overall(first))
    for warning in warnings_of(results):
        st.warning(plain(warning), icon=":material/warning:")
    st.container(key="accuracy").table(rows, border="horizontal")
    st.caption(
        "The first interval is a 95% one for other images of these classes. The papers' covers only the draw of "
        "episodes from these very images. "
        "A *paired difference* compares a row with the first, episode by episode, which is more exact."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        views = {"Classes": _classes, "Mistakes": _mistakes, "Bad examples": _harmful, "Mappers": _mappers}
        view = st.segmented_control("Look into", list(views), default="Classes", required=True, **work.kept("finding"))
        index = st.selectbox(
            "Of",
            range(len(results)),
            format_func=lambda index: results[index].name,
            width=260,
            key="result",
            persist_state="session",
        )
    with st.container(key="findings"):
        views[view](episodes, results[index])


def _unbroken(words: str) -> str:
    return words.replace(" ", "\u00a0")


def _verdict(difference: Estimate) -> str:
    if difference == (0, 0):
        return "0 :gray[the same answers]"
    badge = ":green-badge[better]" if difference.mean > 0 else ":orange-badge[worse]"
    if difference.interval is None or abs(difference.mean) <= difference.interval:
        badge = ":gray[no clear difference]"
    return f"{_unbroken(difference.percent('+'))} {badge}"


def _downloads(episodes: Episodes, results: list[Result]) -> None:
    def table(make: Callable[[Episodes, list[Result]], export.Table]) -> Callable[[], bytes]:
        return lambda: csv_bytes(*make(episodes, results))

    with st.popover("Export", icon=":material/download:"):
        for label, name, make in (
            ("Summary, CSV", "accuracy.csv", export.summary_table),
            ("By class, CSV", "classes.csv", export.class_table),
            ("By episode, CSV", "episodes.csv", export.episode_table),
        ):
            st.download_button(label, table(make), name, "text/csv", on_click="ignore", width="stretch")
        st.download_button(
            "Everything, JSON",
            lambda: export.to_json(episodes, results),
            "evaluation.json",
            "application/json",
            on_click="ignore",
            width="stretch",
        )


def _error_bars(estimates: list[Estimate]) -> dict[str, object]:
    below, above = ([abs(one.bounds()[end] - one.mean) for one in estimates] for end in (0, 1))
    return {"array": above, "arrayminus": below, "symmetric": False, "thickness": 1, "color": "#888"}


def _ticks(names: list[str]) -> dict[str, object]:
    """By position, since two long names may look alike once they are cut short."""
    return {"tickvals": list(range(len(names))), "ticktext": [chart_text(text.shortened(name, 18)) for name in names]}


def _shares(values: list[list[float]], names: list[str], rows: str, columns: str) -> go.Figure:
    hover = [[f"{rows}: {chart_text(row)}<br>{columns}: {chart_text(column)}" for column in names] for row in names]
    cells = go.Heatmap(
        z=values,
        zmin=0,
        zmax=1,
        colorscale="Blues",
        colorbar={"tickformat": ".0%", "thickness": 12},
        text=[[f"{value:.0%}" * (value >= 0.005) for value in row] for row in values],
        texttemplate="%{text}" if len(names) <= 12 else None,
        hovertext=hover,
        hovertemplate="%{hovertext}<br>%{z:.1%}<extra></extra>",
    )
    plain_axis = _ticks(names) | {"showgrid": False, "zeroline": False}
    figure = go.Figure(cells).update_xaxes(title=columns, **plain_axis)
    return figure.update_yaxes(title=rows, autorange="reversed", **plain_axis)


def _matrix(figure: go.Figure, size: int, key: str, alt: str, height: int) -> None:
    """On a narrow screen it scrolls sideways, and doesn't shrink."""
    st.html(
        f"<style>.st-key-{key}_scroll {{ overflow-x: auto }} "
        f".st-key-{key} {{ min-width: {min(220 + 40 * size, 520)}px }}</style>"
    )
    with st.container(key=f"{key}_scroll"):
        charts.show(figure.update_layout(dragmode=False), key, alt, height)


def _classes(episodes: Episodes, result: Result) -> None:
    accuracies = findings.class_accuracies(episodes, result)
    names = list(accuracies)[:_CHARTED_CLASSES]
    estimates, height = [accuracies[name][0] for name in names], max(340, 140 + 18 * len(names))
    if len(accuracies) > len(names):
        st.caption(f"The {len(names)} weakest of {len(accuracies):,} classes. The export has them all.")
    left, right = st.columns([2, 3], gap="medium")
    with left:
        st.markdown("**Accuracy by class**, weakest first")
        bars = go.Bar(
            x=[one.mean for one in estimates],
            orientation="h",
            error_x=_error_bars(estimates),
            marker_color=charts.colour(0),
            hovertemplate="%{x:.1%}<extra></extra>",
        )
        figure = go.Figure(bars).update_yaxes(autorange="reversed", **_ticks(names))
        charts.show(figure.update_xaxes(tickformat=".0%", range=[0, 1.02]), "by_class", "Accuracy by class", height)
    with right:
        st.markdown("**Confusion matrix**: what each class's queries were taken for")
        asked = [accuracies[name][1] * episodes.plan.queries for name in names]
        counts = findings.confusion(episodes, result, names).tolist()
        shares = [[cell / total for cell in row] for row, total in zip(counts, asked, strict=True)]
        _matrix(_shares(shares, names, "True class", "Taken for"), len(names), "confusion", "Confusion matrix", height)
        pairs = [
            (share, row, column)
            for row, line in enumerate(shares)
            for column, share in enumerate(line)
            if row != column
        ]
        for share, row, column in sorted(pairs, reverse=True)[:3]:
            if share >= 0.005:
                st.caption(f"{plain(names[row])} is taken for {plain(names[column])} in {share:.0%} of its queries.")


def _mistakes(episodes: Episodes, result: Result) -> None:
    if not (found := findings.mistakes(episodes, result)):
        st.success("No query was ever wrong. More classes in an episode make it harder.")
        return
    st.caption("The queries that go wrong most often. One that is always wrong may be in the wrong folder.")
    grid = st.grid(min_column_width=175, border=True)
    pictures.prefetch([episodes.data.photos[one.image] for one in found])
    for one in found:
        with grid.container(gap="xxsmall"):
            _photo(episodes, one.image, f":red-badge[wrong {one.wrong:,} of {one.asked:,}]")
            st.caption(f"Mostly taken for {plain(one.taken_for)}")
            note = f"Opens episode {one.episode + 1:,} as the current task, and this photo's saliency."
            if st.button("See why", key=f"why_{one.image}", type="tertiary", help=note):
                task, key = as_task(result, one.episode), episodes.data.photos[one.image].key
                links.to_saliency(next(item for item in task.queries if item.photo.key == key), task)


def _harmful(episodes: Episodes, result: Result) -> None:
    if not (found := findings.harmful_examples(episodes, result)):
        st.success("No example did worse than the others of its class.")
        return
    st.caption(
        "The accuracy that an episode loses with this example, against a usual one of its class. Such photos often "
        "show several things, or the wrong one. The figure is rough for an example that was drawn only a few times."
    )
    grid = st.grid(min_column_width=175, border=True)
    pictures.prefetch([episodes.data.photos[one.image] for one in found])
    for one in found:
        with grid.container(gap="xxsmall"):
            _photo(episodes, one.image, f":orange-badge[−{100 * one.cost:.1f} points]")
            st.caption(f"An example in {count(one.used, 'episode')}", wrap=False)
            note = f"Opens episode {one.episode + 1:,} as the current task."
            if st.button("Open its worst", key=f"worst_{one.image}", type="tertiary", help=note):
                links.to_classify(as_task(result, one.episode))


def _photo(episodes: Episodes, image: int, badge: str) -> None:
    photo = episodes.data.photos[image]
    pictures.show(photo)
    st.markdown(f"**{plain(episodes.data.labels[image])}**", wrap=False)
    st.markdown(badge)
    st.caption(plain(photo.short_name), wrap=False, help=plain(photo.name))


def _mappers(episodes: Episodes, result: Result) -> None:
    if (study := result.study) is None:
        st.info(f"{result.metric} compares no mappers. Run another metric to see them.")
        return
    st.caption(f"A *mapper* gives one view of a photo. From the first {count(study.episodes, 'episode')}.")
    left, right = st.columns([2, 3], gap="medium")
    with left:
        st.markdown("**Top-m**: accuracy when only the m best mappers count")
        curve = go.Scatter(
            x=list(range(1, len(study.top_m) + 1)),
            y=[one.mean for one in study.top_m],
            error_y=_error_bars(study.top_m),
            line_color=charts.colour(0),
            mode="lines+markers",
            hovertemplate="m = %{x}: %{y:.2%}<extra></extra>",
        )
        figure = go.Figure(curve).update_xaxes(title="m: 1 is min-min, and all is sum-min", dtick=1)
        charts.show(figure.update_yaxes(tickformat=".1%"), "top_m", "Accuracy against m", 240)
        st.markdown("**How often each mapper is the match**")
        bars = go.Bar(
            y=study.matches.mean(0).tolist(), marker_color=charts.colour(0), hovertemplate="%{y:.1%}<extra></extra>"
        )
        figure = go.Figure(bars).update_xaxes(**_ticks(study.names)).update_yaxes(tickformat=".0%")
        charts.show(figure, "match_counts", "How often each mapper is the match", 240)
    with right:
        st.markdown("**Which mapper matches which**, between a query and its own class")
        figure = _shares(study.matches.tolist(), study.names, "The query's mapper", "The class's mapper")
        _matrix(figure, len(study.names), "matches", "Which mapper matches which", 540)
