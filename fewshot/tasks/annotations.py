"""What a task is made of: photos, and annotations of them. Loads no torch."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

from fewshot.photos.sources import Box, Photo, content_digest

_PLACE_LENGTH = 10  # of the digest in an annotation's id

# An annotation teaches the model, only checks its answer, or has no label yet and marks the part that is meant.
# One that completes says that every thing of its class in the photo has a box, and so whether the photo shows any.
Use = Literal["teaches", "checks", "marks", "completes"]
# It comes from a person who looked at the photo, from one who named the whole group that it was in, or from a file.
Origin = Literal["person", "group", "file"]


class TaskPhoto(NamedTuple):
    """One file of a task. Its id stays the same when it is renamed."""

    id: str
    whole: Photo  # never has a box: those belong to annotations
    in_pile: bool  # it is to be classified; any other photo is there only for its annotations
    group: str | None = None  # the title of the group that a person put it in

    def part(self, box: Box | None) -> Photo:
        return self.whole if box is None else replace(self.whole, box=box)


class Annotation(NamedTuple):
    """What a person or a label file said of a photo, or of a box in it.

    A person's first annotation of a photo has the photo's own id. In the pile, that one says which part is classified.
    """

    id: str
    photo_id: str
    label: Any  # a class, or None for "none of these"; it means nothing where the annotation only marks
    use: Use
    box: Box | None = None  # None leaves the part open, so that a name may pick it; WHOLE insists on all of the photo
    origin: Origin = "person"
    is_reviewed: bool = False  # the label looked wrong, and a person has looked at it again
    is_thing: bool = False  # it boxes one of the things in a photo of the pile; with no label, it refuses that box

    @property
    def is_persons_label(self) -> bool:
        return self.origin == "person" and self.use in ("teaches", "checks")


class Item(NamedTuple):
    """A photo as the model and the pages see it. Items are worked out from the annotations, and never stored."""

    id: str  # of the annotation that a person has made of it, or would make
    photo_id: str
    photo: Photo  # with the box that counts
    label: Any = None  # its true class, where that is known
    said: Annotation | None = None  # the label that a person gave it, or gave the same pixels in another file
    group: str | None = None
    said_of_group: Annotation | None = None  # its group's label, unless a person has taught the photo's own

    @property
    def teaches(self) -> bool:
        """Whether a person who looked at this photo gave it a label to learn from."""
        return self.said is not None and self.said.use == "teaches"

    @property
    def is_thing(self) -> bool:
        """Whether it is the box of one of the things in a photo."""
        return self.said is not None and self.said.is_thing

    @property
    def is_example(self) -> bool:
        """By its own label or by its group's."""
        if self.said_of_group:
            return self.said_of_group.label is not None
        return self.teaches and self.label is not None


def group_annotation(photo_id: str, label: Any) -> Annotation:
    """The label that a photo of the pile got when its whole group was named."""
    return Annotation(f"{photo_id}-group", photo_id, label, "teaches", origin="group")


def file_annotation(photo_id: str, label: str) -> Annotation:
    """The class that a photo of the pile came with, as by its folder. It need not be one of the task's classes."""
    return Annotation(f"{photo_id}-file", photo_id, label, "checks", origin="file")


def thing_annotation(photo_id: str, box: Box | None, label: Any) -> Annotation:
    """A thing's box. Its id comes from its place, so the same box is never there twice."""
    place = content_digest(repr(box).encode())[:_PLACE_LENGTH]
    return Annotation(f"{photo_id}-box-{place}", photo_id, label, "teaches", box, is_thing=True)


def completing_annotation(photo_id: str, label: str) -> Annotation:
    """That every thing of a class in the photo has a box."""
    return Annotation(f"{photo_id}-all-{content_digest(label.encode())[:_PLACE_LENGTH]}", photo_id, label, "completes")
