"""A task: classes, their examples, the photos to classify, and the settings. Loads no torch."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from fewshot.data.labelled import Labelled
from fewshot.data.names import clean_label, some
from fewshot.errors import InputError
from fewshot.photos.sources import Box, Photo, crop
from fewshot.tasks.examples import same_image_message
from fewshot.tasks.history import History
from fewshot.tasks.settings import TaskSettings

MAX_IMAGES = 20_000
MAX_CLASSES = 1_000
UNTITLED = "My task"

Role = Literal["examples", "queries", "strangers"]


@dataclass(frozen=True)
class Item:
    """An example and its class, or a query and its true class where that is known."""

    photo: Photo
    label: str | None = None
    vouched: bool = False  # a person has checked it: an example that looks wrong, or a query in a spot check

    @property
    def id(self) -> tuple[str, str]:
        return self.photo.digest, self.photo.name


@dataclass
class Task:
    """`id` is None until the task is stored. A class may have only a name.

    A query that a person labels stays a query, and becomes an example or a stranger as well. Every change names what
    it is for, raises InputError if that is gone, and can be made twice.
    """

    title: str
    classes: list[str] = field(default_factory=list)
    examples: list[Item] = field(default_factory=list)
    queries: list[Item] = field(default_factory=list)
    settings: TaskSettings = field(default_factory=TaskSettings)
    strangers: list[Item] = field(default_factory=list)  # photos that a person said are of no class
    descriptions: dict[str, str] = field(default_factory=dict)  # by class, in the place of its name
    id: str | None = None
    history: History = field(default_factory=History)

    @property
    def heading(self) -> str:
        """The title or, until it is given one, its first classes."""
        return some(self.classes, 3) if self.title == UNTITLED and self.classes else self.title

    def copy(self) -> "Task":
        changing: dict[str, Any] = {
            name: value.copy() for name, value in vars(self).items() if isinstance(value, list | dict)
        }
        return replace(self, **changing)

    def items(self) -> list[Item]:
        return [*self.examples, *self.queries, *self.strangers]

    def photo_count(self) -> int:
        return len({item.id for item in self.items()})

    def taught(self) -> dict[str, str]:
        """The class that a person gave each photo, by its key, also where only one object of it is the example."""
        parts = {item.photo.digest: str(item.label) for item in self.examples}
        return parts | {item.photo.key: str(item.label) for item in self.examples}

    def described(self) -> dict[str, str]:
        """The text for each class that has a description, or has nothing but its name."""
        bare = set(self.classes) - set(self.filled_classes())
        return {
            label: self.descriptions.get(label, label)
            for label in self.classes
            if label in bare or label in self.descriptions
        }

    def labelled(self) -> Labelled:
        """The examples, and those of the queries whose class is known."""
        known = {item.photo.key: item for item in (*self.queries, *self.examples) if item.label in self.classes}
        items = list(
            {item.photo.key: known[item.photo.key] for item in self.items() if item.photo.key in known}.values()
        )
        return Labelled([item.photo for item in items], [str(item.label) for item in items])

    def examples_of(self, label: str) -> list[Item]:
        return [item for item in self.examples if item.label == label]

    def filled_classes(self) -> list[str]:
        filled = {item.label for item in self.examples}
        return [label for label in self.classes if label in filled]

    def usable_classes(self, reads_names: bool) -> list[str]:
        return self.classes if reads_names and self.settings.use_names else self.filled_classes()

    def given_examples(self) -> list[Item]:
        """Those that are not queries which a person labelled."""
        queries = {item.photo.digest for item in self.queries}
        return [item for item in self.examples if item.photo.digest not in queries]

    def add_examples(self, photos: Sequence[Photo], labels: Sequence[str]) -> list[str]:
        """Returns a message for each photo that was refused. One that its class already has is passed over."""
        labels = [clean_label(label) for label in labels]
        self.check_room(photos, labels)
        held = {item.photo.key: item for item in self.examples}
        refused = []
        for photo, label in zip(photos, labels, strict=True):
            if twin := held.get(photo.key):
                if twin.label != label:
                    refused.append(same_image_message(photo.name, label, twin.photo.name, str(twin.label)))
                continue
            held[photo.key] = Item(photo, label)
            self.examples.append(held[photo.key])
        filled = {item.label for item in self.examples}
        self.add_classes(label for label in labels if label in filled)
        self.strangers = [item for item in self.strangers if item.photo.key not in held]
        return refused

    def add_classes(self, names: Iterable[str]) -> None:
        labels = list(map(clean_label, names))
        self.check_room((), labels)
        self.classes = list(dict.fromkeys([*self.classes, *labels]))

    def add_queries(self, photos: Sequence[Photo], labels: Sequence[str | None] | None = None) -> None:
        self.check_room(photos)
        held = {item.id: item for item in self.queries}
        for item in map(Item, photos, labels or [None] * len(photos)):
            if item.id not in held or item.label is not None:
                held[item.id] = item
        self.queries = list(held.values())

    def teach(self, queries: Sequence[Item], label: str, is_new: bool = False) -> None:
        """Make queries examples of a class, which must exist unless it `is_new`. One in another class moves."""
        if not is_new:
            self._check_class(label)
        photos = self._still_here(queries)
        self.unteach(queries, unless=(label := clean_label(label)))
        taught = self.taught()
        self.add_classes([label])
        self.add_examples(new := [one for one in photos if taught.get(one.key) != label], [label] * len(new))

    def refuse(self, queries: Sequence[Item]) -> None:
        """Say that queries are of none of the classes."""
        photos = self._still_here(queries)
        self.unteach(queries)
        self.strangers += {photo.key: Item(photo) for photo in photos}.values()

    def unteach(self, queries: Sequence[Item], unless: str | None = None) -> None:
        """Leave queries to the model again."""
        digests = {item.photo.digest for item in queries}
        self.examples = [item for item in self.examples if item.photo.digest not in digests or item.label == unless]
        self.strangers = [item for item in self.strangers if item.photo.digest not in digests]
        self.queries = [Item(one.photo) if one.vouched and one.photo.digest in digests else one for one in self.queries]

    def spot_check(self, query: Item, label: str | None, is_new: bool = False) -> None:
        """Note a query's true class, or None for a stranger. Nothing learns from it, so it stays a fair test."""
        if label is not None:
            self.add_classes([label := clean_label(label)] * is_new)
            self._check_class(label)
        self._still_here([query])
        self.queries = [replace(one, label=label, vouched=True) if one.id == query.id else one for one in self.queries]

    def relabel(self, example: Item, label: str) -> None:
        self._check_class(label)
        self._change(example, "examples", lambda item: replace(item, label=label, vouched=True))

    def vouch(self, example: Item) -> None:
        self._change(example, "examples", lambda item: replace(item, vouched=True))

    def check_room(self, photos: Sequence[Photo] = (), labels: Iterable[str] = ()) -> None:
        """It reads no photo, so that an upload that is too large is refused at once."""
        held = {item.id for item in self.items()}
        if (total := len(held) + sum((one.known_digest, one.name) not in held for one in photos)) > MAX_IMAGES:
            raise InputError(f"{total:,} images are over the limit of {MAX_IMAGES:,} a task.")
        if (total := len({*self.classes, *labels})) > MAX_CLASSES:
            raise InputError(f"{total:,} classes are over the limit of {MAX_CLASSES:,} a task.")

    def rename_class(self, old: str, new: str) -> None:
        """Renaming to an existing class merges the two."""
        new = clean_label(new)
        if old not in self.classes and new in self.classes:
            return
        self._check_class(old)
        if (text := self.descriptions.pop(old, None)) is not None:
            self.descriptions.setdefault(new, text)
        self.classes = list(dict.fromkeys(new if label == old else label for label in self.classes))
        self.examples, self.queries = (
            [replace(item, label=new) if item.label == old else item for item in items]
            for items in (self.examples, self.queries)
        )

    def describe(self, label: str, text: str) -> None:
        self._check_class(label)
        self.descriptions.pop(label, None)
        if text.strip():
            self.descriptions[label] = clean_label(text)

    def remove_class(self, label: str) -> None:
        self.descriptions.pop(label, None)
        self.classes = [other for other in self.classes if other != label]
        self.examples = [item for item in self.examples if item.label != label]
        self.queries = [Item(one.photo) if one.vouched and one.label == label else one for one in self.queries]

    def remove(self, items: Iterable[Item], role: Role) -> None:
        gone = {(item.id, item.label, item.photo.box) for item in items}
        setattr(self, role, [one for one in getattr(self, role) if (one.id, one.label, one.photo.box) not in gone])

    def rename(self, item: Item, role: Role, name: str) -> None:
        self._change(item, role, lambda one: replace(one, photo=replace(one.photo, name=clean_label(name))))

    def choose_object(self, item: Item, box: Box | None, role: Role = "examples") -> None:
        """Make a photo stand for the part inside `box`, or with None for the whole of it again."""
        self._change(item, role, lambda one: replace(one, photo=crop(crop(one.photo, None), box)))

    def _change(self, old: Item, role: Role, change: Callable[[Item], Item]) -> None:
        items, target, result = getattr(self, role), (old.id, old.label), change(old)
        if not {target, (result.id, result.label)} & {(item.id, item.label) for item in items}:
            raise InputError(f"{old.photo.name} has been moved or removed meanwhile, so nothing was changed.")
        changed = (change(item) if (item.id, item.label) == target else item for item in items)
        setattr(self, role, list({(item.id, item.label): item for item in changed}.values()))

    def _check_class(self, label: str) -> None:
        if label not in self.classes:
            raise InputError(f"The class “{label}” has been renamed or removed meanwhile, so nothing was changed.")

    def _still_here(self, queries: Sequence[Item]) -> list[Photo]:
        held = {item.id: item.photo for item in self.queries}
        if gone := [item.photo.name for item in queries if item.id not in held]:
            raise InputError(f"{some(gone)} has been renamed or removed meanwhile, so nothing was changed.")
        return [held[item.id] for item in queries]
