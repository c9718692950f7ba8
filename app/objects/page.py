from dataclasses import replace

import streamlit as st

from common import encoders, fitted, photo_choice, scenes, simplex_controls, state, work
from common.text import count, page_head, plain, shortened
from fewshot.photos.sources import crop

_SEARCHED = 40  # examples, for those that hold several objects


def first_photo() -> int:
    """One with several objects, if an example or one of the last photos has them."""
    found = several or scenes.ambiguous(task.queries[-2:])
    return [one.id for one in items].index(found[0].id) if found else 0


head = page_head("Objects", "A photo may show several things. See which, and say which one is meant.")
if state.reference() != "two-objects":
    head.button("Open the two-object sample", on_click=state.open_task, args=("two-objects",))
photo_choice.upload(head, "objects")

task, items = state.task(), photo_choice.task_photos(state.task())
if not items:
    st.info("This task has no photos yet. Upload one, or open the two-object sample.", icon=":material/info:")
    st.stop()
several = scenes.ambiguous(task.given_examples()[:_SEARCHED])
with st.container(horizontal=True, vertical_alignment="center"):
    item = items[index := photo_choice.choose(items, "objects", first_photo)]
    st.markdown(
        (f"Example of **{plain(item.label)}**" if item.is_example else "To classify")
        + f": {plain(shortened(item.photo.short_name))}",
        width="content",
    )
    if others := [one for one in items[index + 1 :] + items[:index] if one in several]:
        st.button(
            "Next example with several objects", type="tertiary", on_click=photo_choice.select, args=(others[0].id,)
        )
photo, encoder, settings = crop(item.photo, None), encoders.current(), scenes.settings()

from common import simplex_charts  # noqa: E402
from fewshot.explain.simplex_views import class_plane  # noqa: E402
from fewshot.simplex.objects import find_scene  # noqa: E402
from objects.choosing import Chooser  # noqa: E402

left, right = st.columns([1, 1.15], gap="medium")
with st.container(horizontal=True, vertical_alignment="bottom"):
    heading = st.container()
    about = "The simplex method counts them. Set the number by hand if it missed one."
    by_hand = st.segmented_control(
        "Objects (K)",
        ["Auto", "1", "2", "3"],
        default="Auto",
        required=True,
        help=about,
        **work.kept(f"k_{photo.digest[:8]}"),
    )
with left, st.spinner("Looking at the photo…"):
    counted = replace(settings, k=None if by_hand == "Auto" else int(by_hand))
    scene = find_scene(encoder, photo, counted)
    chooser = Chooser(item)
with left:
    chooser.show_photo(scene.objects)
heading.subheader(f"The simplex method: {count(len(scene.objects), 'object')}")
with st.container(horizontal=True):
    for number, one in enumerate(scene.objects):
        simplex_charts.vertex(photo, number, one, chooser.choose)
with st.expander("Settings", icon=":material/tune:", key="simplex_settings"):
    simplex_controls.show(settings)

grid = st.grid(3, min_column_width=260, gap="medium")
with grid.container():
    st.subheader("The simplex", help="The shape with one corner, or *vertex*, per object: a point, line or triangle.")
    simplex_charts.simplex(photo, scene, f"simplex_{photo.digest}")
with grid.container():
    st.subheader("How many objects")
    simplex_charts.errors(scene, counted)
with grid.container():
    st.subheader("Among the classes")
    if len(task.filled_classes()) < 3:
        st.caption("With examples of three classes or more, this shows where the crops lie between them.")
    else:
        model = fitted.classifier()
        view = work.remember("plane", (model, photo.key, by_hand), lambda: class_plane(model, task, photo, scene))
        simplex_charts.plane(scene, view)
with right:  # last, since outlines take longest
    chooser.show_choices()
