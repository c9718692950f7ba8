"""The Saliency page's pictures. Imported only once the model has loaded."""

import streamlit as st
from PIL import Image
from torch import Tensor

from common.pictures import large
from common.text import plain
from fewshot.classifier.model import Model
from fewshot.encoders.encoder import Encoder
from fewshot.explain import heatmaps
from fewshot.explain.saliency import MAP_SIDE, Explanation, name_map
from fewshot.explain.sheet import Tile, sheet
from fewshot.photos.decoding import to_bytes
from fewshot.photos.sources import Photo

_TALLEST = 420  # pixels, on the page
_GUIDE = """A *mapper* gives one view of a photo: here each reads {place}.

Each is matched with a mapper of the class's *prototype*, which is the mean of its examples. Their likeness, up to 1,
is the number beside its name: one *term* of the score.

On the left of each pair is the photo, and on the right the example that it matched best. Each map is scaled to its
own brightest place.
"""


class Maps:
    """Draws an explanation, and keeps what it drew for the download."""

    def __init__(
        self, encoder: Encoder, found: Explanation, photo: Photo, examples: list[Photo], label: str, opacity: float
    ) -> None:
        self.found, self.photo, self.examples, self.label, self.opacity = found, photo, examples, label, opacity
        self.names, self.layout = encoder.mapper_names, encoder.network.mapper_rows
        boxes = encoder.network.boxes
        self.windows = None if boxes is None else [None, *map(tuple, boxes[1:].tolist())]
        self.images = {one: large(one, MAP_SIDE) for one in (photo, *(examples[i] for i in set(found.examples)))}
        self.rows: list[list[Tile]] = []

    def show_overall(self, lead: Tensor, rival: str, metric: str, margin: float, stand_in: str | None) -> None:
        """`stand_in` names the method behind `lead`, if it isn't the chosen one."""
        label, score = self.label, self.found.match.score
        self.rows.append([(self.images[self.photo], self.photo.short_name)])
        first, second, third = st.container(key="overall").columns(3)
        with first.container(gap="xxsmall"):
            st.markdown("**The photo**")
            _picture(self.images[self.photo], self.photo.name)
            st.caption(plain(self.photo.short_name), wrap=False)
        with second.container(gap="xxsmall"):
            st.markdown(f"**Why {plain(label)}**", wrap=False)
            self._map(self.photo, self.found.combined, f"All mappers, score {score:.3f}")
            _legend(False, "Counts little", "Counts most")
            st.caption(f"All mappers, each as much as it counts in the {metric} score of {score:.3f}.")
        with third.container(gap="xxsmall"):
            st.markdown(f"**Why {plain(label)} and not {plain(rival)}**", wrap=False)
            self._map(self.photo, lead, f"{label} and not {rival}", signed=True)
            _legend(True, f"For {rival}", f"For {label}")
            note = f" Made with {stand_in}, which can tell for from against." if stand_in else ""
            st.caption(
                f"By mappers alone, {plain(label)} {'leads' if margin >= 0 else 'trails'} by {abs(margin):.3f}.{note}"
            )

    @staticmethod
    def show_name(model: Model, photo: Photo, label: str, opacity: float) -> None:
        with st.container(gap="xxsmall", key="name_fits"):
            st.markdown(f"**Where “{plain(label)}” fits**")
            _picture(heatmaps.overlay(large(photo, MAP_SIDE), name_map(model, photo, label), opacity), label)

    def show_mappers(self) -> None:
        st.subheader("Mapper by mapper")
        place = "one window of the photo, outlined in white" if self.windows else "one block, from edges to objects"
        rows = self.layout
        beside = len(rows[0]) == 1  # the help then fills the first row
        guide = st.container()
        with st.container(key="mappers"):
            for row in rows:
                self.rows.append([])
                across = max(3, *map(len, rows))
                columns = st.columns([1, across - 1] if beside and row is rows[0] else across)
                for column, mapper in zip(columns, row, strict=False):
                    with column, st.container(border=True, gap="xxsmall"):
                        self._pair(mapper)
                if beside and row is rows[0]:
                    guide = columns[1]
        guide.caption(_GUIDE.format(place=place))

    def sheet(self, title: str) -> bytes:
        legends = [
            (heatmaps.legend(), "Counts little to counts most, in each map"),
            (heatmaps.legend(signed=True), f"Against to for {self.label}"),
        ]
        return sheet(title, self.rows, legends)

    def _pair(self, mapper: int) -> None:
        found, name = self.found, self.names[mapper]
        value, share = float(found.match.values[mapper]), float(found.match.contributions[mapper])
        partner, example = int(found.match.partners[mapper]), self.examples[found.examples[mapper]]
        weight = f":blue-badge[{share:.0%} of the score]" if found.match.shares[mapper] else ":gray-badge[not counted]"
        st.markdown(f"**{name}** {value:.2f} {weight}")
        left, right = st.columns(2, gap="xxsmall", wrap=False)
        with left:
            self._map(self.photo, found.maps[mapper], f"{name}: {value:.2f}, {share:.0%} of the score", mapper)
        with right:
            self._map(
                example, found.example_maps[mapper], f"matched {self.names[partner]} of {example.short_name}", partner
            )
        st.caption(f"Matched *{self.names[partner]}* of {plain(example.short_name)}")

    def _map(self, photo: Photo, heat: Tensor, caption: str, mapper: int = 0, signed: bool = False) -> None:
        window = self.windows[mapper] if self.windows else None
        picture = heatmaps.overlay(self.images[photo], heat, self.opacity, signed, window)
        _picture(picture, caption)
        if not heatmaps.has_signal(heat):
            caption = f"No signal. {caption}"
            st.caption("No signal: no place counts more than another.")
        self.rows[-1].append((picture, caption))


def _picture(image: Image.Image, alt: str) -> None:
    with st.container(width=max(1, _TALLEST * image.width // image.height)):  # never more than the column's
        st.image(to_bytes(image), width="stretch", output_format="JPEG", alt=alt)


def _legend(signed: bool, low: str, high: str) -> None:
    st.image(heatmaps.legend(signed, (512, 14)), width="stretch", output_format="PNG", alt=f"{low} to {high}")
    with st.container(horizontal=True, horizontal_alignment="distribute", wrap=False):
        for end in (low, high):
            st.caption(plain(end), width="content", wrap=False)
