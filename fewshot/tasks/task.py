"""A task, and the changes that a person can make to it. Loads no torch."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from fewshot.data.names import NONE_OF_THESE, clean_label, means_none, some
from fewshot.errors import InputError
from fewshot.photos.sources import Box, Photo, crop
from fewshot.tasks.annotations import (
    Annotation,
    Item,
    TaskPhoto,
    completing_annotation,
    file_annotation,
    thing_annotation,
)
from fewshot.tasks.contents import Contents
from fewshot.tasks.examples import check_thing_count, same_image_message

MAX_IMAGES = 20_000
MAX_CLASSES = 1_000


class Task(Contents):
    """Classes, photos, annotations and settings.

    Every change names what it is for, raises InputError if that is gone, and can be made twice, since a click may be
    doubled or come from a page that is out of date. A label of None, or the words themselves, mean "none of these".
    """

    # Photos

    def add_queries(self, photos: Sequence[Photo], labels: Sequence[str | None] | None = None) -> list[str]:
        """Add photos to the pile, with the classes that they came with. Returns each one's id, new or not."""
        self.check_room(photos)
        held: dict[tuple[str, str, Box | None], str] = {}
        for item in self.queries:
            for box in (None, item.photo.box):  # a file whose part was chosen is still that file
                held.setdefault((item.photo.digest, item.photo.name, box), item.id)
        ids = []
        for photo, label in zip(photos, labels or [None] * len(photos), strict=True):
            if (file := (photo.digest, photo.name, photo.box)) not in held:
                held[file] = self.add_photo(photo, in_pile=True).id
            ids.append(held[file])
            if label is not None:
                self.put(file_annotation(held[file], label))
        return ids

    def add_examples(self, photos: Sequence[Photo], labels: Sequence[str | None]) -> list[str]:
        """Returns a message for each photo that was refused. One that has been added before is passed over."""
        meant = [self._meant(label) for label in labels]
        self.check_room(photos, filter(None, meant))
        files = {(one.whole.digest, one.whole.name): one.id for one in self.photos.values() if not one.in_pile}
        said, refusals, classes = self._labels_by_pixels(), [], dict.fromkeys(self.classes)
        for photo, label in zip(photos, meant, strict=True):
            twins = said[photo.key]
            if rival := next((twin for twin in twins if twin.is_example and twin.label != label), None):
                refusals.append(same_image_message(photo.name, label, rival.photo.name, rival.label))
                continue
            for twin in twins:
                self.put(self.annotations[twin.id]._replace(label=label))
            if all(self.in_pile(twin) for twin in twins):
                if (file := (photo.digest, photo.name)) not in files:
                    files[file] = self.add_photo(photo, in_pile=False).id
                made = self.annotate(files[file], label, "teaches", photo.box)
                twins.append(Item(made.id, made.photo_id, photo, label, made))
            said[photo.key] = [twin._replace(label=label) for twin in twins]
            classes.setdefault(label)
        self.classes = [label for label in classes if label is not None]
        return refusals

    def remove_photos(self, items: Iterable[Item]) -> None:
        """With all that was said of them."""
        self._drop_photos({item.photo_id for item in items})

    def rename_photo(self, item: Item, name: str) -> None:
        held = self.photos[self._current([item])[0].photo_id]
        self._put_photo(held._replace(whole=replace(held.whole, name=clean_label(name))))

    def group(self, queries: Sequence[Item], title: str | None) -> None:
        """Make a group of just these photos, or with None leave their grouping to the model again."""
        ids = {item.photo_id for item in self._current(queries)}
        if title is not None:
            taken = {held.group for held in self.photos.values() if held.id not in ids}
            titles = itertools.chain([title], (f"{title} ({number})" for number in itertools.count(2)))
            title = next(one for one in titles if one not in taken)
        for id in ids:
            self._put_photo(self.photos[id]._replace(group=title))

    def check_room(self, photos: Sequence[Photo] = (), labels: Iterable[str] = ()) -> None:
        """It reads no photo, so that an upload that is too large is refused at once."""
        held = self._files()
        if (total := len(held) + sum((one.known_digest, one.name) not in held for one in photos)) > MAX_IMAGES:
            raise InputError(f"{total:,} images are over the limit of {MAX_IMAGES:,} a task.")
        if (total := len({*self.classes, *labels})) > MAX_CLASSES:
            raise InputError(f"{total:,} classes are over the limit of {MAX_CLASSES:,} a task.")

    # What a person says of photos

    def teach(self, items: Sequence[Item], label: str | None, is_new: bool = False) -> None:
        """Make photos examples of a class, which must exist unless it `is_new`, or teach that they are of none."""
        self.say(self._current(items), self._class_to_use(label, is_new), "teaches")

    def name_group(self, queries: Sequence[Item], label: str | None, is_new: bool = False) -> None:
        """Give photos of the pile a label without a look at each. A label that a photo has by itself goes before it."""
        self.say_of_group(self._current(queries), self._class_to_use(label, is_new))

    def spot_check(self, query: Item, label: str | None, is_new: bool = False) -> None:
        """Note a photo's true class. The annotation only checks, so it stays a fair test."""
        self.say(self._current([query]), self._class_to_use(label, is_new), "checks")

    def review(self, example: Item, label: str) -> None:
        """Keep or change a label that looked wrong. It is not asked about again."""
        self.teach([example], label)
        self.put(self.annotations[example.id]._replace(is_reviewed=True))

    def leave_to_model(self, queries: Sequence[Item]) -> None:
        """Take back the labels of photos of the pile. An example that was added with the same pixels stays."""
        queries = self._current(queries)
        own = [twin.id for twin in self._labels_of(queries) if self.in_pile(twin)]
        self.withdraw([*own, *self._group_labels_of(queries)])

    def remove_examples(self, examples: Sequence[Item]) -> None:
        """Stop examples or strangers from teaching. Those that are photos of the pile stay there.

        A photo that loses a thing's box is no longer done, or that thing would teach what is not one.
        """
        own = [self.annotations[twin.id] for twin in self._labels_of(examples) if twin.teaches]
        reopened = {one.photo_id for one in own if one.is_thing and one.label is not None}
        done = [one for one in self.annotations.values() if one.use == "completes" and one.photo_id in reopened]
        self.withdraw([*(one.id for one in (*own, *done)), *self._group_labels_of(examples)])

    def choose_object(self, item: Item, box: Box | None) -> None:
        """Make a photo stand for the part inside `box`, wherever its pixels are used. None leaves the part open."""
        (item,) = self._current([item])
        box, before = crop(crop(item.photo, None), box).box, self.annotations.copy()
        # Those that show that part already must say it in the same way, since None and WHOLE are the same pixels.
        keys = {item.photo.key, replace(item.photo, box=box).key}
        for twin in (*self.queries, *self.annotated):
            if twin.photo.key in keys:
                old = self.annotations.get(twin.id) or Annotation(twin.id, twin.photo_id, None, "marks")
                self.put(old._replace(box=box))
        self.withdraw(one.id for one in self.annotations.values() if one.use == "marks" and one.box is None)
        if pair := self.contradiction():
            self.annotations = before
            self._forget_views()
            raise InputError(same_image_message(pair[1].photo.name, pair[1].label, pair[0].photo.name, pair[0].label))

    # The things in a photo of the pile, each known by its box

    def box_thing(self, photo_id: str, box: Box, label: str | None, instead_of: Box | None = None) -> None:
        """Give a box a class or, with None, refuse it. A box that it is `instead_of` is refused."""
        whole, label = self._pile_photo(photo_id).whole, self._class_to_use(label, is_new=False)
        changes = [(crop(whole, one), said) for one, said in ((instead_of, None), (box, label)) if one is not None]
        kept = {one.box for one in self.things.get(photo_id, ()) if one.label is not None}
        if label is not None:
            check_thing_count(whole.name, len(kept - {part.box for part, _ in changes}) + 1)
        for part, said in changes:
            self.put(thing_annotation(photo_id, part.box, said))
        self._settle_contradictions({part.key: said for part, said in changes})

    def complete_photo(self, photo_id: str, accepted: Iterable[tuple[str, Box]], classes: Iterable[str]) -> None:
        """Take the model's `accepted` boxes as a person's, and say that no other thing of these classes is there."""
        whole = self._pile_photo(photo_id).whole
        boxed = [thing_annotation(photo_id, crop(whole, box).box, label) for label, box in accepted]
        done = [completing_annotation(photo_id, label) for label in classes]
        for one in (*boxed, *done):
            self._check_class(one.label)
        check_thing_count(whole.name, sum(one.label is not None for one in (*boxed, *self.things.get(photo_id, ()))))
        for one in boxed:
            self.put(self.annotations.get(one.id, one))
        for one in done:
            if one.label not in self.completed.get(photo_id, ()):
                # A class that was renamed keeps the id that its old name gave it.
                ids = (f"{one.id}-{number}" for number in itertools.count())
                self.put(one._replace(id=next(id for id in ids if id not in self.annotations)))
        self._settle_contradictions({part.key: label for part, label in self._boxed_parts(photo_id)})

    def clear_things(self, photo_id: str) -> None:
        """Leave a photo's things to the model again."""
        self._pile_photo(photo_id)
        own = (one for one in self.annotations.values() if one.photo_id == photo_id)
        self.withdraw(one.id for one in own if one.is_thing or one.use == "completes")

    def _boxed_parts(self, photo_id: str) -> list[tuple[Photo, Any]]:
        return [(self.photos[photo_id].part(one.box), one.label) for one in self.things.get(photo_id, ())]

    def _settle_contradictions(self, labels: dict[str, Any]) -> None:
        """The same pixels in another file take the label that they have just got, by their key."""
        for one in list(self.annotations.values()):
            key = self.photos[one.photo_id].part(one.box).key if one.is_persons_label else None
            if key in labels and labels[key] != one.label and (one.is_thing or labels[key] is not None):
                self.put(one._replace(label=labels[key]))

    # Classes

    def add_classes(self, names: Iterable[str]) -> None:
        labels = list(map(self._class_name, names))
        self.check_room((), labels)
        self.classes = list(dict.fromkeys([*self.classes, *labels]))
        self.named_in_checks -= set(labels)

    def rename_class(self, old: str, new: str) -> None:
        """Renaming to an existing class merges the two."""
        new = self._class_name(new)
        if old == new or (old not in self.classes and new in self.classes):
            return
        self._check_class(old)
        if (text := self.descriptions.pop(old, None)) is not None:
            self.descriptions.setdefault(new, text)
        if old in self.named_in_checks and new not in self.classes:
            self.named_in_checks.add(new)
        elif old not in self.named_in_checks:
            self.named_in_checks.discard(new)
        self.named_in_checks.discard(old)
        if self.settings.good == old:
            self.settings = replace(self.settings, good=new)
        if new in self.classes:
            self.classes.remove(old)
        else:
            self.classes[self.classes.index(old)] = new
        for one in list(self.annotations.values()):
            if one.label == old:
                self.put(one._replace(label=new))

    def describe(self, label: str, text: str) -> None:
        self._check_class(label)
        self.descriptions.pop(label, None)
        if text.strip():
            self.descriptions[label] = clean_label(text)
            self.named_in_checks.discard(label)

    def remove_class(self, label: str) -> None:
        """With its examples. Photos of the pile that had this label stay there."""
        self.descriptions.pop(label, None)
        self.classes = [other for other in self.classes if other != label]
        self.named_in_checks.discard(label)
        if self.settings.good == label:
            self.settings = replace(self.settings, good=None)
        self.withdraw(one.id for one in self.annotations.values() if one.label == label and one.origin != "file")

    # Checks

    def _meant(self, label: str | None) -> str | None:
        """A stored task may have a class that is called "none of these", and then the words mean that class."""
        if label is None or (means_none(label) and label not in self.classes):
            return None
        return clean_label(label)

    def _class_name(self, name: str) -> str:
        if (label := self._meant(name)) is None:
            raise InputError(f"“{NONE_OF_THESE}” is the answer for a photo of no class, so it can't name a class.")
        return label

    def _class_to_use(self, label: str | None, is_new: bool) -> str | None:
        if (label := self._meant(label)) is None:
            return None
        if is_new:
            self.check_room((), [label])
        else:
            self._check_class(label)
        return label

    def _check_class(self, label: str) -> None:
        if label not in self.classes:
            raise InputError(f"The class “{label}” has been renamed or removed meanwhile, so nothing was changed.")

    def _pile_photo(self, photo_id: str) -> TaskPhoto:
        if photo_id not in self.photos or not self.photos[photo_id].in_pile:
            raise InputError("That photo has been removed meanwhile, so nothing was changed.")
        return self.photos[photo_id]

    def _current(self, items: Sequence[Item]) -> list[Item]:
        """The items as they are now."""
        held = {item.id: item for item in (*self.annotated, *self.queries)}
        if gone := [item.photo.name for item in items if item.id not in held]:
            raise InputError(f"{some(gone)} has been removed meanwhile, so nothing was changed.")
        return [held[item.id] for item in items]

    def _labels_of(self, items: Sequence[Item]) -> list[Item]:
        """Every label that a person gave these pixels."""
        keys = {item.photo.key for item in items}
        return [twin for twin in self.annotated if twin.photo.key in keys]
