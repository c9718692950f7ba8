"""The Saliency page's pictures. Imported only once the model has loaded."""

import streamlit as st

from common import reasons, work
from common.pictures import large
from common.reasons import Canvas
from common.text import plain
from fewshot.classifier.answers import Answer
from fewshot.classifier.model import Model
from fewshot.encoders.encoder import Encoder
from fewshot.explain import heatmaps
from fewshot.explain.reasons import PATCHES, Reasons
from fewshot.explain.saliency import MAP_SIDE, Explanation, name_map
from fewshot.explain.sheet import sheet
from fewshot.photos.sources import Box, Photo

_GUIDE = """A *mapper* gives one view of a photo: here each reads {place}.

Each is matched with a mapper of the class's *prototype*, which is the mean of its examples. Their likeness, up to 1,
is the number beside its name: one *term* of the {metric} score, which is the papers' way to judge.

On the left of each pair is the photo, and on the right the example that it matched best. Each map is scaled to its
own brightest place.
"""


def show_photo(canvas: Canvas, photo: Photo) -> None:
    st.markdown("**The photo**")
    canvas.picture(large(photo, MAP_SIDE), photo.short_name)
    st.caption(plain(photo.short_name), wrap=False)


def show_why(canvas: Canvas, photo: Photo, found: Reasons, label: str) -> None:
    st.markdown(f"**Why {plain(label)}**", wrap=False)
    canvas.map(photo, found.why, f"Why {label}")
    canvas.legend(False, "Counts little", "Counts most")
    st.caption("What raises this class's score above the others', from all that the model has learnt.")


def show_parts(canvas: Canvas, model: Model, photo: Photo, answer: Answer, found: Reasons) -> None:
    """The lead's map, taken apart."""
    st.subheader("Part by part")
    st.caption("These add up to the lead above, and their maps share one scale.")
    peak = max((float(one.abs().max()) for one in found.maps.values()), default=None)
    canvas.new_row()
    for column, (source, lead) in zip(st.container(key="parts").columns(4), found.leads.items(), strict=False):
        with column.container(gap="xxsmall"):
            if source == PATCHES:
                reasons.show_differences(canvas, model, photo, answer)
            else:
                st.markdown(f"**From {source}** {lead:+z.1f}", wrap=False)
                canvas.map(photo, found.maps[source], f"From {source}: {lead:+z.1f}", signed=True, peak=peak)


def show_name(canvas: Canvas, model: Model, photo: Photo, label: str) -> None:
    canvas.new_row()
    with st.container(gap="xxsmall", key="name_fits"):
        st.markdown(f"**Where “{plain(label)}” fits**")
        heat = work.remember("name_fits", (model, photo.key, label), lambda: name_map(model, photo, label))
        canvas.map(photo, heat, f"Where “{label}” fits")
        canvas.legend(False, "Counts little", "Counts most")
        st.caption("What makes this name fit the photo better than the other names do.")


def show_mappers(canvas: Canvas, encoder: Encoder, metric: str, photo: Photo, found: Explanation) -> None:
    rows, has_windows = encoder.network.mapper_rows, encoder.network.boxes is not None
    place = "one window of the photo, outlined in white" if has_windows else "one block, from edges to objects"
    beside = len(rows[0]) == 1  # the help then fills the first row
    guide = st.container()
    with st.container(key="mappers"):
        for row in rows:
            canvas.new_row()
            across = max(3, *map(len, rows))
            columns = st.columns([1, across - 1] if beside and row is rows[0] else across)
            for column, mapper in zip(columns, row, strict=False):
                with column, st.container(border=True, gap="xxsmall"):
                    _pair(canvas, encoder, photo, found, mapper)
            if beside and row is rows[0]:
                guide = columns[1]
    guide.caption(_GUIDE.format(place=place, metric=metric))


def as_sheet(canvas: Canvas, title: str) -> bytes:
    legends = [
        (heatmaps.legend(), "Counts little to counts most, in each map"),
        (heatmaps.legend(signed=True), "Against the class to for it"),
    ]
    return sheet(title, list(filter(None, canvas.rows)), legends)


def _pair(canvas: Canvas, encoder: Encoder, photo: Photo, found: Explanation, mapper: int) -> None:
    names, match = encoder.mapper_names, found.match
    value, share = float(match.values[mapper]), float(match.contributions[mapper])
    partner, example = int(match.partners[mapper]), found.example_photos[mapper]
    weight = f":blue-badge[{share:.0%} of the score]" if match.shares[mapper] else ":gray-badge[not counted]"
    st.markdown(f"**{names[mapper]}** {value:.2f} {weight}")
    left, right = st.container(key=f"pair_{mapper}").columns(2, gap="xxsmall", wrap=False)
    with left:
        caption = f"{names[mapper]}: {value:.2f}, {share:.0%} of the score"
        canvas.map(photo, found.maps[mapper], caption, window=_window(encoder, mapper))
    with right:
        caption = f"matched {names[partner]} of {example.short_name}"
        canvas.map(example, found.example_maps[mapper], caption, window=_window(encoder, partner))
    st.caption(f"Matched *{names[partner]}* of {'a part of ' if example.box else ''}{plain(example.short_name)}")


def _window(encoder: Encoder, mapper: int) -> Box | None:
    """None for a mapper that reads the whole photo."""
    boxes = encoder.network.boxes
    return None if boxes is None or mapper == 0 else tuple(boxes[mapper].tolist())
