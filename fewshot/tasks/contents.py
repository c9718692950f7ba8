"""A task's photos and annotations, the views of them, and the few changes that all others are made of."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from fewshot.data.labelled import Labelled
from fewshot.data.names import some
from fewshot.photos.sources import Box, Photo, content_digest, crop
from fewshot.tasks.annotations import Annotation, Item, TaskPhoto, Use, group_annotation
from fewshot.tasks.examples import boxed_examples
from fewshot.tasks.history import History
from fewshot.tasks.settings import TaskSettings

UNTITLED = "My task"

_ID_LENGTH = 12
_VIEWS = ("things", "completed", "annotated", "named_in_groups", "examples", "strangers", "queries")


@dataclass
class Contents:
    """The one record of what was said of which photo. `id` is None until it is stored. A class may have only a name.

    `photos` and `annotations` are by id, and are changed only through methods, which keep the views current. The same
    pixels may be there under several names, and then every label that a person gave them is the same.
    """

    title: str
    settings: TaskSettings = field(default_factory=TaskSettings)
    classes: list[Any] = field(default_factory=list)
    descriptions: dict[Any, str] = field(default_factory=dict)  # by class, in the place of its name
    photos: dict[str, TaskPhoto] = field(default_factory=dict)
    annotations: dict[str, Annotation] = field(default_factory=dict)
    named_in_checks: set[Any] = field(default_factory=set)  # classes that were made by an answer that only checks
    id: str | None = None
    history: History = field(default_factory=History)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.classes, twin.descriptions = self.classes.copy(), self.descriptions.copy()
        twin.photos, twin.annotations = self.photos.copy(), self.annotations.copy()
        twin.named_in_checks = self.named_in_checks.copy()
        return twin

    # Views

    @cached_property
    def things(self) -> dict[str, list[Annotation]]:
        """By photo: the boxes that a person gave its things, and those that they refused."""
        found = defaultdict(list)
        for one in self.annotations.values():
            if one.is_thing:
                found[one.photo_id].append(one)
        return dict(found)

    @cached_property
    def completed(self) -> dict[str, set[Any]]:
        """By photo, in the order that they were done: the classes of which every thing in it has a box."""
        found = defaultdict(set)
        for one in self.annotations.values():
            if one.use == "completes":
                found[one.photo_id].add(one.label)
        return dict(found)

    @cached_property
    def annotated(self) -> tuple[Item, ...]:
        """An item for each label that a person gave. Of the boxes of things, only those that serve as examples."""
        labels = [one for one in self.annotations.values() if one.is_persons_label and not one.is_thing]
        labels += boxed_examples(self.things.get(photo_id, ()) for photo_id in self.completed)
        return tuple(
            Item(one.id, one.photo_id, self.photos[one.photo_id].part(one.box), one.label, one) for one in labels
        )

    @cached_property
    def named_in_groups(self) -> tuple[Item, ...]:
        """An item for each photo of the pile that teaches by its group's label, with that label."""
        return tuple(
            item._replace(label=item.said_of_group.label, said=None) for item in self.queries if item.said_of_group
        )

    @cached_property
    def examples(self) -> tuple[Item, ...]:
        """What teaches a class, with the same pixels once. Those that a person looked at come first."""
        looked_at = [item for item in self.annotated if item.is_example]
        return _distinct([*looked_at, *(item for item in self.named_in_groups if item.label is not None)])

    @cached_property
    def strangers(self) -> tuple[Item, ...]:
        """What teaches "none of these"."""
        looked_at = [item for item in self.annotated if item.teaches]
        return _distinct(item for item in (*looked_at, *self.named_in_groups) if item.label is None)

    @cached_property
    def queries(self) -> tuple[Item, ...]:
        """The pile: an item for each photo that is to be classified."""
        teaching = _distinct(item for item in self.annotated if item.teaches)
        said_of_pixels = {item.photo.key: item.said for item in (*self.annotated, *teaching)}
        from_groups: dict[str, Annotation] = {}  # by pixels
        for one in self.annotations.values():
            if one.origin == "group":
                from_groups.setdefault(self._classified_part(one.photo_id).key, one)
        from_files = {one.photo_id: one.label for one in self.annotations.values() if one.origin == "file"}
        items = []
        for held in self.photos.values():
            if held.in_pile:
                own, photo = self.annotations.get(held.id), self._classified_part(held.id)
                said = own if own and own.use == "teaches" else said_of_pixels.get(photo.key)
                label = said.label if said else from_files.get(held.id)
                said_of_group = None if said and said.use == "teaches" else from_groups.get(photo.key)
                items.append(Item(held.id, held.id, photo, label, said, held.group, said_of_group))
        return tuple(items)

    @property
    def heading(self) -> str:
        """The title or, until it is given one, its first classes."""
        return some(self.classes, 3) if self.title == UNTITLED and self.classes else self.title

    def in_pile(self, item: Item) -> bool:
        return self.photos[item.photo_id].in_pile

    def photo_count(self) -> int:
        return len(self._files())

    def examples_of(self, label: Any) -> list[Item]:
        return [item for item in self.examples if item.label == label]

    def given_examples(self) -> list[Item]:
        """Those that were added as examples, and are not photos of the pile."""
        return [item for item in self.annotated if item.is_example and not self.in_pile(item)]

    def filled_classes(self) -> list[Any]:
        filled = {item.label for item in self.examples}
        return [label for label in self.classes if label in filled]

    def taught_classes(self) -> list[Any]:
        """All but those that only a spot check has named, of which the model must know nothing."""
        untaught = self.named_in_checks - set(self.filled_classes()) if self.named_in_checks else set()
        return [label for label in self.classes if label not in untaught]

    def usable_classes(self, reads_names: bool) -> list[Any]:
        return self.taught_classes() if reads_names and self.settings.use_names else self.filled_classes()

    def described(self) -> dict[Any, str]:
        """The text for each class that has a description, or has nothing but its name."""
        bare = set(self.classes) - set(self.filled_classes())
        return {
            label: self.descriptions.get(label, label)
            for label in self.taught_classes()
            if label in bare or label in self.descriptions
        }

    def labelled(self) -> Labelled:
        """The examples, and those of the queries whose class is known."""
        classes = set(self.classes)
        items = _distinct(item for item in (*self.examples, *self.queries) if item.label in classes)
        return Labelled([item.photo for item in items], [item.label for item in items])

    def is_sound(self) -> bool:
        """Whether each annotation has its photo and its class, and each photo outside the pile has an annotation."""
        annotated = {one.photo_id for one in self.annotations.values()}
        outside = {held.id for held in self.photos.values() if not held.in_pile}
        labels = {one.label for one in self.annotations.values() if one.origin != "file" and one.use != "marks"}
        labels |= self.named_in_checks
        return outside <= annotated <= self.photos.keys() and labels <= {*self.classes, None}

    def contradiction(self) -> tuple[Item, Item] | None:
        """Two items with the same pixels and different labels, if there are any."""
        first: dict[str, Item] = {}
        for item in self.annotated:
            if (twin := first.setdefault(item.photo.key, item)).label != item.label:
                return twin, item
        return None

    # Changes, which take labels as they come and check no limit

    def add_photo(self, photo: Photo, in_pile: bool) -> TaskPhoto:
        """If it joins the pile, a box that it comes with is marked."""
        ids = photo_ids(photo.digest, photo.name, in_pile)
        held = TaskPhoto(next(one for one in ids if one not in self.photos), replace(photo, box=None), in_pile)
        self._put_photo(held)
        if in_pile and photo.box:
            self.annotate(held.id, None, "marks", photo.box)
        return held

    def annotate(self, photo_id: str, label: Any, use: Use, box: Box | None = None) -> Annotation:
        """Add one more annotation by a person to a photo."""
        ids = itertools.chain([photo_id], (f"{photo_id}-{number}" for number in itertools.count(2)))
        free = next(one for one in ids if one not in self.annotations)
        self.put(made := Annotation(free, photo_id, label, use, crop(self.photos[photo_id].whole, box).box))
        return made

    def say(self, items: Sequence[Item], label: Any, use: Use = "teaches") -> None:
        """Give items a label in place of any that they had. It holds for the same pixels in other files too."""
        self._relabel_pixels({item.photo.key for item in items}, label)
        for item in items:
            old = self.annotations.get(item.id) or Annotation(item.id, item.photo_id, label, use)
            self.put(old._replace(label=label, use=use))
        if label is not None and label not in self.classes:
            self.classes.append(label)
            if use == "checks":
                self.named_in_checks.add(label)

    def say_of_group(self, queries: Sequence[Item], label: Any) -> None:
        """Give photos of the pile a group's label, in place of any that they had from another."""
        self.withdraw(self._group_labels_of(queries))
        for item in queries:
            self.put(group_annotation(item.photo_id, label))
        if label is not None and label not in self.classes:
            self.classes.append(label)

    def withdraw(self, annotation_ids: Iterable[str]) -> None:
        """Take labels back. A photo of the pile keeps its box, and any other photo goes with its last annotation."""
        for old in [self.annotations[one] for one in set(annotation_ids) if one in self.annotations]:
            if old.box and old.id == old.photo_id and self.photos[old.photo_id].in_pile:
                self.put(Annotation(old.id, old.photo_id, None, "marks", old.box))
            else:
                del self.annotations[old.id]
        in_use = {one.photo_id for one in self.annotations.values()}
        self.photos = {id: held for id, held in self.photos.items() if held.in_pile or id in in_use}
        self._forget_views()

    def put(self, annotation: Annotation) -> None:
        """Add an annotation, or replace the one with its id."""
        self.annotations[annotation.id] = annotation
        self._forget_views()

    def _classified_part(self, photo_id: str) -> Photo:
        """Of a photo of the pile."""
        own = self.annotations.get(photo_id)
        return self.photos[photo_id].part(own.box if own else None)

    def _group_labels_of(self, items: Sequence[Item]) -> list[str]:
        """The ids of the annotations that these pixels got with a group."""
        keys = {item.photo.key for item in items}
        by_group = (one for one in self.annotations.values() if one.origin == "group")
        return [one.id for one in by_group if self._classified_part(one.photo_id).key in keys]

    def _put_photo(self, held: TaskPhoto) -> None:
        self.photos[held.id] = held
        self._forget_views()

    def _drop_photos(self, ids: set[str]) -> None:
        self.photos = {id: held for id, held in self.photos.items() if id not in ids}
        self.annotations = {id: one for id, one in self.annotations.items() if one.photo_id not in ids}
        self._forget_views()

    def _relabel_pixels(self, keys: set[str], label: Any) -> None:
        for item in self.annotated:
            if item.photo.key in keys and item.label != label:
                self.put(self.annotations[item.id]._replace(label=label, is_reviewed=False))

    def _labels_by_pixels(self) -> dict[str, list[Item]]:
        found = defaultdict(list)
        for item in self.annotated:
            found[item.photo.key].append(item)
        return found

    def _files(self) -> set[tuple[str | None, str]]:
        return {(held.whole.digest, held.whole.name) for held in self.photos.values()}

    def _forget_views(self) -> None:
        for name in _VIEWS:
            vars(self).pop(name, None)


def photo_ids(digest: str, name: str, in_pile: bool) -> Iterator[str]:
    """Ids for a file, of which it takes the first that is free. So a sample's are the same whenever it is made."""
    for number in itertools.count():
        yield content_digest(f"{in_pile} {digest} {name} {number}".encode(errors="replace"))[:_ID_LENGTH]


def _distinct(items: Iterable[Item]) -> tuple[Item, ...]:
    first: dict[str, Item] = {}
    for item in items:
        first.setdefault(item.photo.key, item)
    return tuple(first.values())
