"""Loss and validation curves, of one run or of several side by side."""

from collections.abc import Sequence

import streamlit as st

from common import charts
from common.text import chart_text
from fewshot.jobs.folder import Job

_HEIGHT = 250


def show(jobs: Sequence[Job], key: str) -> None:
    import plotly.graph_objects as go

    loss, accuracy = go.Figure(), go.Figure()
    for index, job in enumerate(jobs):
        style = {"name": chart_text(job.settings.name), "line": {"color": charts.colour(index)}}
        for figure, points in ((loss, job.metrics.losses), (accuracy, job.metrics.accuracies)):
            mode = "lines+markers" if figure is accuracy or len(points) < 10 else "lines"
            figure.add_scatter(x=[step for step, _ in points], y=[value for _, value in points], mode=mode, **style)
    last = max(job.metrics.steps for job in jobs) or 1
    for figure in (loss, accuracy):
        figure.update_layout(showlegend=len(jobs) > 1, legend={"orientation": "h", "y": -0.35}, dragmode=False)
        figure.update_xaxes(title="Step", range=[-0.02 * last, 1.02 * last])
    shares = [share for job in jobs for _, share in job.metrics.accuracies] or [0, 1]
    room = max(0.005, 0.1 * (max(shares) - min(shares)))
    accuracy.update_yaxes(tickformat=".1%", range=[min(shares) - 2 * room, min(max(shares) + room, 1 + room / 3)])
    loss.update_yaxes(exponentformat="none")
    if len(jobs) == 1:
        metrics, faint = jobs[0].metrics, {"line_dash": "dot", "line_color": "grey", "line_width": 1}
        if metrics.before is not None:
            accuracy.add_hline(metrics.before, annotation_text="start", annotation_position="bottom right", **faint)
        for step, _ in metrics.stages[1:]:
            for figure in (loss, accuracy):
                figure.add_vline(step, annotation_text="stage two", annotation_position="top left", **faint)

    height = _HEIGHT + 40 * (len(jobs) > 1)
    left, right = st.columns(2)
    with left:
        st.markdown("**Loss**", help="How wrong the model is on the training classes. It should fall.")
        charts.show(loss, f"{key}_loss", "Training loss at each step", height)
    with right:
        st.markdown("**Validation accuracy**", help="From one example each of a few classes that training never sees.")
        charts.show(accuracy, f"{key}_accuracy", "Validation accuracy at each check", height)
