"""A thing that was found or marked, and the photos that a finder learns from."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fewshot.errors import InputError
from fewshot.outlines.boxes import areas, overlaps
from fewshot.photos.sources import BOX_DIGITS, WHOLE, Box, Photo
from fewshot.tasks.examples import as_labels, check_thing_count
from fewshot.tasks.task import Task

_SLACK = 0.01  # by which a box may pass the photo's edge, as rounded ones do
_SAME = 0.4  # the IoU from which the model's box is of the same thing as a person's
_WHOLE_FRAME = 0.9  # a box this large gives way to any of a person's: names of cells and the like fit a whole photo


class Thing(NamedTuple):
    label: Any  # in a boxed photo, None refuses the box
    box: Box
    score: float | None = None  # the chance that it is right, or None where a person gave it


class BoxedPhoto(NamedTuple):
    """A photo in which every thing has a box."""

    photo: Photo
    things: list[Thing]


def boxed_photo(photo: Photo, pairs: Iterable[Sequence[Any]]) -> BoxedPhoto:
    """From a user's (label, box) pairs. Raises InputError, which names the photo."""
    things = []
    for pair in pairs:
        try:
            label, box = pair[:2] if isinstance(pair, Thing) else pair
            x0, y0, x1, y1 = edges = [round(float(edge), BOX_DIGITS) for edge in box]
        except (TypeError, ValueError) as error:
            raise InputError(f"{photo.name}: a thing is (label, (x0, y0, x1, y1)), not {pair!r:.80}.") from error
        if not all(-_SLACK <= edge <= 1 + _SLACK for edge in edges):
            raise InputError(
                f"{photo.name}: the box {tuple(edges)} of “{label}” lies outside the photo. "
                "Boxes are fractions of its width and height, from 0 to 1, and not pixels."
            )
        x0, y0, x1, y1 = (min(max(edge, 0.0), 1.0) for edge in edges)
        if x0 >= x1 or y0 >= y1:
            raise InputError(
                f"{photo.name}: the box {tuple(edges)} of “{label}” has no area. "
                "A box is (x0, y0, x1, y1), with x0 < x1 and y0 < y1."
            )
        things.append(Thing(as_labels([label])[0], (x0, y0, x1, y1)))
    check_thing_count(photo.name, len(things))
    return BoxedPhoto(photo, things)


def done_photos(task: Task) -> list[BoxedPhoto]:
    """Those of a task's photos in which a person has boxed every thing."""
    return [BoxedPhoto(task.photos[id].whole, said_of(task, id)) for id in task.completed]


def said_of(task: Task, photo_id: str) -> list[Thing]:
    """The boxes that a person gave a photo, with those that they refused."""
    return [Thing(one.label, one.box or WHOLE) for one in task.things.get(photo_id, ())]


def with_corrections(task: Task, photo_id: str, found: Sequence[Thing], are_tags: bool = False) -> list[Thing]:
    """What a photo shows: a person's boxes, and those that were `found` where the person has said nothing."""
    said, completed = said_of(task, photo_id), task.completed.get(photo_id, ())
    found = [one for one in found if one.label not in completed]
    if said and not are_tags:
        boxes = box_tensor(found)
        is_settled = ((overlaps(boxes, box_tensor(said)) > _SAME).any(1) | (areas(boxes) > _WHOLE_FRAME)).tolist()
        found = [one for one, settled in zip(found, is_settled, strict=True) if not settled]
    return [*(one for one in said if one.label is not None), *found]


def box_tensor(things: Sequence[Thing]) -> Tensor:
    """[things, 4]."""
    return torch.tensor([one.box for one in things]).view(-1, 4)
