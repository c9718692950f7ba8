"""The simplex method on one photo, as the paper has it, and then with our additions."""

import streamlit as st

from common import encoders, pictures, scenes, simplex_charts
from common.text import count, plain
from fewshot.data.labelled import Labelled
from fewshot.encoders.encoder import Encoder
from fewshot.explain import walkthrough
from fewshot.explain.walkthrough import SIMPLEX_SETTINGS, VertexMatch
from fewshot.matching.names import DEFAULT_METRIC
from fewshot.photos.sources import Photo, crop
from fewshot.simplex.objects import Scene, error_ratios, find_scene

_SHOWN_CROPS = 8
_MATCHED_CLASSES = 2  # each costs as many crops again

_papers_network = st.cache_resource(show_spinner="Loading the paper's network…")(walkthrough.papers_resnet)


def show(photo: Photo, examples: Labelled) -> None:
    st.caption(
        "Bendou, Drumetz, Gripon, Lioi and Pasdeloup, "
        "*Disambiguation of One-Shot Visual Classification Tasks: A Simplex-Based Approach*, 2022"
    )
    encoder, photo = _papers_network(), crop(photo, None)
    with st.spinner("Reading the crops…"):
        scene = find_scene(encoder, photo, SIMPLEX_SETTINGS)
    _crops(photo, scene)
    _simplex(photo, scene)
    _count(scene)
    _match(encoder, photo, scene, examples)
    _additions(photo)


def _crops(photo: Photo, scene: Scene) -> None:
    st.subheader("1. A photo becomes random crops")
    st.markdown(
        f"With one example, nothing says which of its things the class is about. So {len(scene.boxes)} crops are each "
        "given a vector, by a ResNet12 that was trained on miniImageNet. Here are the photo and its first crops."
    )
    with st.grid(_SHOWN_CROPS + 1, min_column_width=72, gap="xsmall"):
        for part in (photo, *(crop(photo, box) for box in scene.boxes[:_SHOWN_CROPS])):
            pictures.show(part)


def _simplex(photo: Photo, scene: Scene) -> None:
    st.subheader("2. The crops fill a simplex")
    left, right = st.columns(2, gap="medium")
    with left:
        st.markdown(
            "A crop of two things has a vector between theirs. So the crops $X$ are modelled as mixtures $W$ of $K$ "
            "*vertices* $V$, one for each thing. Each crop's weights add up to 1, and the fit makes this small:"
        )
        st.latex(r"\frac{1 - \lambda}{N} \, \|WV - X\|^2 + \frac{\lambda}{K - 1} \sum_k \|V_k - \bar V\|^2")
        st.markdown(
            f"The first term is the error over the $N$ crops. **λ**, here {SIMPLEX_SETTINGS.lam}, is how strongly the "
            r"vertices are drawn to their mean $\bar V$, which keeps them from straying beyond the crops. "
            "Each vertex is shown by its nearest crop:"
        )
        with st.container(horizontal=True):
            for number, one in enumerate(scene.objects, 1):
                pictures.captioned(crop(photo, one.crop), f"Vertex {number}")
    with right:
        simplex_charts.simplex(photo, scene, f"paper_simplex_{photo.digest}")


def _count(scene: Scene) -> None:
    st.subheader("3. The error says how many things there are")
    left, right = st.columns(2, gap="medium")
    with left.container(key="worked_errors"):
        ratios = ["", *(f"{ratio:.2f}" for ratio in error_ratios(scene.errors, SIMPLEX_SETTINGS.floor))]
        rows = [
            {"K": str(k), "Error": f"{error:.5f}", "The error before, divided by this": ratio}
            for k, (error, ratio) in enumerate(zip(scene.errors, ratios, strict=True), 1)
        ]
        st.table(rows, border="horizontal")
        st.markdown(f"So this photo has **{count(len(scene.objects), 'vertex', 'vertices')}**.")
    with right:
        simplex_charts.errors(scene, SIMPLEX_SETTINGS)


def _match(encoder: Encoder, photo: Photo, scene: Scene, examples: Labelled) -> None:
    st.subheader("4. The closest pair of vertices gives the class")
    st.markdown(
        f"Each vertex is mixed with its photo's mean crop, {SIMPLEX_SETTINGS.mix:g} to {1 - SIMPLEX_SETTINGS.mix:g}, "
        "and centred: in the paper on its training images, and here on the examples. Then the photo's vertices are set "
        f"against those of one example of each class. These are its {_MATCHED_CLASSES} likeliest."
    )
    with st.spinner("Reading the examples' crops…"):
        ranked = walkthrough.worked_scores(encoder, DEFAULT_METRIC, photo, examples.photos, examples.labels)
        chosen = {one.label: examples.photos_of(one.label)[0] for one in ranked[:_MATCHED_CLASSES]}
        matches = walkthrough.vertex_matches(encoder, scene, chosen)
    for number, (column, match) in enumerate(zip(st.columns(_MATCHED_CLASSES), matches, strict=True)):
        with column.container(border=True, key=f"worked_vertices_{number}", height="stretch"):
            _pair(photo, scene, match)
    with st.container(key="worked_winner"):
        st.markdown(
            f"The largest cosine is **{matches[0].best[0]:.3f}**, so the class is **{plain(matches[0].label)}**."
        )


def _pair(photo: Photo, scene: Scene, match: VertexMatch) -> None:
    best, row, column = match.best
    st.markdown(f"**{plain(match.label)}**: {best:.3f}")
    with st.container(horizontal=True):
        pictures.captioned(crop(photo, scene.objects[row].crop), f"The photo's {row + 1}")
        pictures.captioned(crop(match.example, match.scene.objects[column].crop), f"The example's {column + 1}")
    rows = [
        {"Cosine": f"The photo's {own + 1}"}
        | {
            f"The example's {other + 1}": f"**{value:.3f}**" if (own, other) == (row, column) else f"{value:.3f}"
            for other, value in enumerate(line)
        }
        for own, line in enumerate(match.cosines)
    ]
    st.table(rows, border="horizontal")


def _additions(photo: Photo) -> None:
    st.subheader("5. What we add")
    encoder = encoders.current()
    with st.spinner("Looking at the photo…"):
        scene = find_scene(encoder, photo, scenes.settings())
    left, right = st.columns(2, gap="medium")
    left.markdown(
        "- Each vertex gets a map and a tight box, since its nearest crop is about as loose as a random one.\n"
        "- The threshold is fitted to each network, since 1.5 doesn't carry over.\n"
        "- On a pretrained backbone, all crops are read in one pass, and vertices on the same thing are merged.\n\n"
        f"With your task's network, {plain(encoder.name)}, that finds **{count(len(scene.objects), 'object')}**. "
        "The Objects page has its settings."
    )
    with right.container(width=380):
        scenes.show(photo, dict(enumerate(scene.objects)))
