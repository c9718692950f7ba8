"""A task: classes, their examples, the photos to classify, and the settings. Loads no torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from fewshot.data.labelled import Labelled
from fewshot.data.names import clean_label
from fewshot.errors import InputError
from fewshot.photos.sources import Box, Photo, crop
from fewshot.tasks.examples import same_image_message
from fewshot.tasks.settings import TaskSettings

MAX_IMAGES = 20_000
MAX_CLASSES = 1_000


@dataclass(frozen=True)
class Item:
    """An example and its class, or a query and its true class where that is known."""

    photo: Photo
    label: str | None = None

    @property
    def id(self) -> tuple[str, str]:
        return self.photo.digest, self.photo.name


@dataclass
class Task:
    """`id` is None until the task is stored. A class may have no examples yet."""

    title: str
    classes: list[str] = field(default_factory=list)
    examples: list[Item] = field(default_factory=list)
    queries: list[Item] = field(default_factory=list)
    settings: TaskSettings = field(default_factory=TaskSettings)
    id: str | None = None

    def labelled(self) -> Labelled:
        """The examples, and those of the queries whose class is known."""
        items = [item for item in (*self.examples, *self.queries) if item.label in self.classes]
        return Labelled([item.photo for item in items], [str(item.label) for item in items])

    def examples_of(self, label: str) -> list[Item]:
        return [item for item in self.examples if item.label == label]

    def filled_classes(self) -> list[str]:
        filled = {item.label for item in self.examples}
        return [label for label in self.classes if label in filled]

    def add_examples(self, photos: Sequence[Photo], labels: Sequence[str]) -> list[str]:
        """Returns a message for each photo that was refused. One that its class already has is passed over."""
        labels = [clean_label(label) for label in labels]
        self.check_room(len(photos), labels)
        held = {item.photo.key: item for item in self.examples}
        refused = []
        for photo, label in zip(photos, labels, strict=True):
            if twin := held.get(photo.key):
                if twin.label != label:
                    refused.append(same_image_message(photo.name, label, twin.photo.name, str(twin.label)))
                continue
            held[photo.key] = Item(photo, label)
            self.examples.append(held[photo.key])
            if label not in self.classes:
                self.classes.append(label)
        return refused

    def add_queries(self, photos: Sequence[Photo], labels: Sequence[str | None] | None = None) -> None:
        self.check_room(len(photos))
        items = map(Item, photos, labels or [None] * len(photos))
        self.queries = list({item.id: item for item in [*self.queries, *items]}.values())

    def teach(self, query: Item, label: str) -> None:
        """Make a query an example of a class. If it was an example of another, it moves."""
        self.remove(query, "queries")
        self.examples = [item for item in self.examples if item.photo.key != query.photo.key]
        self.add_examples([query.photo], [label])

    def unteach(self, query: Item, label: str) -> None:
        self.remove(Item(query.photo, label), "examples")
        self.add_queries([query.photo], [query.label])

    def relabel(self, example: Item, label: str) -> None:
        self._swap(example, "examples", replace(example, label=label))

    def check_room(self, images: int, labels: Iterable[str] = ()) -> None:
        if (total := len(self.examples) + len(self.queries) + images) > MAX_IMAGES:
            raise InputError(f"{total:,} images are over the limit of {MAX_IMAGES:,} a task.")
        if (total := len({*self.classes, *labels})) > MAX_CLASSES:
            raise InputError(f"{total:,} classes are over the limit of {MAX_CLASSES:,} a task.")

    def rename_class(self, old: str, new: str) -> None:
        """Renaming to an existing class merges the two."""
        new = clean_label(new)
        self.classes = list(dict.fromkeys(new if label == old else label for label in self.classes))
        self.examples, self.queries = (
            [replace(item, label=new) if item.label == old else item for item in items]
            for items in (self.examples, self.queries)
        )

    def remove_class(self, label: str) -> None:
        self.classes = [other for other in self.classes if other != label]
        self.examples = [item for item in self.examples if item.label != label]

    def remove(self, item: Item, role: str) -> None:
        """`role` is "examples" or "queries"."""
        self._swap(item, role, None)

    def clear_queries(self) -> None:
        self.queries = []

    def rename(self, item: Item, role: str, name: str) -> None:
        self._swap(item, role, replace(item, photo=replace(item.photo, name=clean_label(name))))

    def choose_object(self, example: Item, box: Box | None) -> None:
        """Make an example stand for the part inside `box`, or with None for the whole photo again."""
        self._swap(example, "examples", replace(example, photo=crop(crop(example.photo, None), box)))

    def _swap(self, old: Item, role: str, new: Item | None) -> None:
        items = [new if (item.id, item.label) == (old.id, old.label) else item for item in getattr(self, role)]
        setattr(self, role, list({(item.id, item.label): item for item in items if item}.values()))
