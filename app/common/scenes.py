"""The objects in the task's photos, for the pages that show them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import streamlit as st

from common import encoders, pictures, state
from fewshot.errors import InputError
from fewshot.photos.decoding import to_bytes
from fewshot.photos.sources import Photo
from fewshot.simplex.settings import SimplexSettings
from fewshot.tasks.annotations import Item

if TYPE_CHECKING:
    from fewshot.simplex.objects import FoundObject


def settings() -> SimplexSettings:
    return SimplexSettings.for_encoder(encoders.current().card.tuning, **state.task().settings.simplex).to_locate()


def ambiguous(examples: Sequence[Item]) -> list[Item]:
    """Those that hold several objects, none of which was chosen."""
    if not (open_ones := [item for item in examples if item.photo.box is None]):
        return []
    encoder, chosen = encoders.current(), settings()

    from fewshot.simplex.objects import stream_scenes

    scenes = zip(open_ones, stream_scenes(encoder, [item.photo for item in open_ones], chosen), strict=True)
    return [item for item, scene in scenes if not isinstance(scene, InputError) and len(scene.objects) > 1]


def show(photo: Photo, objects: "Mapping[int, FoundObject]", tint: float = 0.35) -> None:
    from fewshot.simplex.drawing import draw_objects

    picture = to_bytes(draw_objects(pictures.large(photo), objects, tint))
    st.image(picture, width="stretch", output_format="JPEG", alt=f"{photo.name}, with its objects outlined")


def show_object(photo: Photo, number: int) -> None:
    from fewshot.simplex.objects import find_scene

    show(
        photo, dict(list(enumerate(find_scene(encoders.current(), photo, settings()).objects))[number : number + 1]), 0
    )
