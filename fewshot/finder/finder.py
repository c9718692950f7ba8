"""The finder: fit on a few boxed photos or just names, then box, tag and count the things in any number of images."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from fewshot.classifier.model import Model, Unavailable
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.encoders.streams import in_chunks
from fewshot.errors import InputError, check_number
from fewshot.finder import saved
from fewshot.finder.learning import check_photo_count, learn, no_box_message, texts_of
from fewshot.finder.locating import Located, Locator
from fewshot.finder.naming import renamed
from fewshot.finder.things import Thing, boxed_photo, done_photos
from fewshot.finder.views import FLIPS
from fewshot.matching.names import DEFAULT_METRIC
from fewshot.outlines.boxes import as_box
from fewshot.outlines.names import THRESHOLD, Sighting, stream_sightings
from fewshot.outlines.patches import grid_of, patch_encoder, stream_grids
from fewshot.photos.sources import WHOLE, Photo, Source, as_photo, as_photos, content_digest, crop, several
from fewshot.progress import Progress, counted
from fewshot.storage.files import write_whole
from fewshot.tasks import file as task_file
from fewshot.tasks.examples import MAX_THINGS, boxed_examples, check_labels
from fewshot.tasks.settings import NO_GOOD_CLASS
from fewshot.tasks.task import Task

T = TypeVar("T")

SCORE_DIGITS = 4


class Finder:
    """Finds, tags and counts things. Boxes are (x0, y0, x1, y1), as fractions of the upright image.

    `descriptions` gives classes a text, and one whose label has no box adds a class that is found by that text alone.
    `encoder` reads the names, and names the boxes. `threshold` is the chance from which a thing counts as found.
    `outlines` says whether boxed classes are found among SAM's outlines, which suits large things and takes seconds
    a photo, or by sliding windows. By default the boxes decide.

        finder = fewshot.Finder().fit([photo], [[("cell", (0.1, 0.2, 0.3, 0.4)), ("cell", (0.5, 0.5, 0.7, 0.7))]])
        counts = [len(things) for things in finder.find(other_photos)]
    """

    def __init__(
        self,
        encoder: Encoder | str | Path = DEFAULT_ENCODER,
        *,
        descriptions: Mapping[Any, str] | None = None,
        threshold: float = THRESHOLD,
        outlines: bool | None = None,
    ) -> None:
        self.encoder, self.descriptions, self.threshold, self.outlines = encoder, descriptions, threshold, outlines

    def fit(
        self, images: Iterable[Source], boxes: Iterable[Iterable[Sequence[Any]]], progress: Progress | None = None
    ) -> Self:
        """`boxes` has, for each image, a (label, box) for every thing that it shows. The rest of it is background.

        An image may have no box. A label of None marks a box as no thing. `progress(done, total)` is told of each
        stage in turn. An exception from it cuts the fit short, and leaves the finder as it was. Raises InputError.
        """
        if not isinstance(self.descriptions, Mapping | None) or not isinstance(self.encoder, Encoder | str | Path):
            raise InputError('Give names as in Finder(descriptions={"dog": "dog", "bike": "a bicycle"}).')
        sources, pairs, descriptions = as_photos(images), list(boxes), dict(self.descriptions or {})
        if len(sources) != len(pairs):
            raise InputError(f"There are {len(sources)} images but {len(pairs)} lists of boxes.")
        check_photo_count(len(sources))
        self._threshold()
        photos = list(map(boxed_photo, sources, pairs))
        labels = [thing.label for one in photos for thing in one.things if thing.label is not None]
        if not labels and not descriptions:
            raise InputError("There is nothing to find yet. Box the things in a photo, or give names as descriptions.")
        classes = np.unique(list(check_labels(len(labels), labels, descriptions))).tolist()
        encoder = self.encoder if isinstance(self.encoder, Encoder) else load_encoder(self.encoder)
        if not encoder.network.reads_text and (bare := sorted(set(classes) - set(labels))):
            raise InputError(no_box_message(bare[0]))

        classifier = None
        if len(classes) > 1:
            owners = {id(thing): one.photo for one in photos for thing in one.things}
            parts = [(crop(owners[id(one)], one.box), one.label) for one in boxed_examples(p.things for p in photos)]
            classifier = Model(encoder, descriptions=descriptions, good=NO_GOOD_CLASS).fit(
                [part for part, label in parts if label is not None],
                [label for _, label in parts if label is not None],
                progress,
                strangers=[part for part, label in parts if label is None],
            )
        texts = texts_of(classes, descriptions) if encoder.network.reads_text else {}
        self._learnt = learn(classes, photos, {}, texts, encoder, classifier, self.outlines, progress)
        return self

    @classmethod
    def from_task(
        cls, task: Task, encoder: Encoder | str | None = None, progress: Progress | None = None, **settings: Any
    ) -> Self:
        """Fitted to the photos that are done on the Find page, and the task's names and examples, as that page is."""
        if not isinstance(task, Task):
            raise InputError("from_task takes a Task. Finder.load opens a task's file.")
        encoder = encoder or task.settings.encoder
        encoder = encoder if isinstance(encoder, Encoder) else load_encoder(encoder)
        reads_names = encoder.network.reads_text and task.settings.use_names
        if not (classes := sorted(task.usable_classes(reads_names))):
            raise InputError(no_box_message(task.classes[0]) if task.classes else "The task has no classes to find.")
        check_photo_count(len(task.completed))
        classifier = box_classifier(task, encoder, progress) if len(classes) > 1 else None
        texts = texts_of(classes, task.descriptions) if reads_names else {}
        examples = {label: [item.photo for item in task.examples_of(label)] for label in task.filled_classes()}
        finder = cls(encoder, **settings)
        finder._learnt = learn(
            classes, done_photos(task), examples, texts, encoder, classifier, finder.outlines, progress
        )
        return finder

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self._fitted().classes)

    @property
    def classifier_(self) -> Model | None:
        """What names the boxes, each cut out with `fewshot.crop`. There is none for a single class."""
        return self._fitted().classifier

    @property
    def boxed_(self) -> list[Any]:
        """The classes that are found by their boxes."""
        return [self._fitted().classes[index] for index in self._fitted().locator.boxed]

    @property
    def named_(self) -> list[Any]:
        """The classes that are found by their names. One may be found by both."""
        return [self._fitted().classes[index] for index in self._fitted().locator.named]

    @property
    def unfindable_(self) -> list[Any]:
        """Those of a task's classes that have no box, and whose examples show that their names don't fit."""
        found = {*self.boxed_, *self.named_}
        return [label for label in self._fitted().classes if label not in found]

    @property
    def uses_outlines_(self) -> bool:
        """Whether any class is found among SAM's outlines."""
        return bool(self._fitted().locator.maps or self.named_)

    def find(
        self, images: Iterable[Source], threshold: float | None = None, progress: Progress | None = None
    ) -> list[list[Thing]]:
        """For each image, its things, the likeliest first: each has a `label`, a `box` and a `score` from 0 to 1.

        A `threshold` of 0 keeps all, up to 1,000 a photo. A bad image raises InputError.
        """
        photos = as_photos(images)
        return list(map(_raising, counted(self.answers(photos, threshold), len(photos), progress)))

    def tag_scores(self, images: Iterable[Source], progress: Progress | None = None) -> np.ndarray:
        """[images, classes], in the order of `classes_`: the chance that each class is in each photo.

        For a class with only a name no box is looked for, so this is several times as quick as `find`.
        """
        photos = as_photos(images)
        rows = list(map(_raising, counted(self._each(photos, self._chances), len(photos), progress)))
        return np.array(rows, float).reshape(len(photos), len(self.classes_))

    def answers(self, images: Iterable[Source], threshold: float | None = None) -> Iterator[list[Thing] | InputError]:
        """As `find`, but as the images come, and with what is wrong with a bad one in its place."""
        return self._each(images, partial(self._things, self._threshold(threshold)))

    def tags(self, images: Iterable[Source], threshold: float | None = None) -> Iterator[list[Thing] | InputError]:
        """As `answers`, but with one thing for each class that a photo shows, whose box is the whole photo."""
        return self._each(images, partial(self._tags, self._threshold(threshold)))

    def read_ahead(self, image: Source, progress: Progress | None = None) -> None:
        """Fill the cache for an image that is being boxed, so that the next fit is quicker."""
        if detector := self._fitted().locator.detector:
            for axes in counted(FLIPS, len(FLIPS), progress):
                grid_of(image, detector.resolution._replace(flips=axes))

    def fingerprint(self) -> str:
        """Equal for finders with the same photos, boxes, names and settings, on any machine and after `load`."""
        return content_digest(f"{self._fitted().made_of} {self.threshold}".encode())

    def to_bytes(self) -> bytes:
        return saved.to_bytes(self._fitted(), self.threshold)

    def save(self, path: str | Path) -> None:
        """One file with all that was learnt, but no photos."""
        write_whole(Path(path), self.to_bytes())

    @classmethod
    def load(cls, path: str | Path, progress: Progress | None = None, **settings: Any) -> Self:
        """Open a file from `save`, or a task that was downloaded from the app. Keywords are the constructor's."""
        if task_file.is_task_file(path):
            task, weights = task_file.read(path)
            if weights:
                settings.setdefault("encoder", Encoder(Checkpoint.from_bytes(weights, str(path))))
            return cls.from_task(task, progress=progress, **settings)
        if fixed := sorted(settings.keys() - {"threshold"}):
            raise InputError(f"A saved finder holds no photos. To change its {fixed[0]}, fit it again from them.")
        learnt, threshold = saved.read(path)
        finder = cls(learnt.encoder or DEFAULT_ENCODER, threshold=settings.get("threshold", threshold))
        finder._learnt = learnt
        return finder

    def _each(
        self, images: Iterable[Source], answer: Callable[[Photo, Tensor | None, Sighting | None], T]
    ) -> Iterator[T | InputError]:
        """`answer` for each image, given its patches if there is a detector, and its sighting if there are names."""
        learnt, sources = self._fitted(), several(images)
        for photos in in_chunks(map(as_photo, sources), 2 * patch_encoder().lanes, sources):
            grids: Iterable[Tensor | InputError | None] = [None] * len(photos)
            sightings: Iterable[Sighting | InputError | None] = [None] * len(photos)
            if detector := learnt.locator.detector:
                grids = stream_grids(photos, detector.resolution)
            if learnt.encoder and learnt.names is not None:
                sightings = stream_sightings(learnt.encoder, photos, learnt.names)
            for photo, grid, sighting in zip(photos, grids, sightings, strict=True):
                try:
                    yield answer(photo, _raising(grid), _raising(sighting))
                except InputError as error:
                    yield error

    def _located(
        self, locator: Locator, photo: Photo, grid: Tensor | None, sighting: Sighting | None, threshold: float
    ) -> Located:
        located = locator.locate(photo, grid, sighting, threshold)
        if (classifier := self.classifier_) is None:
            return located
        return renamed(classifier, photo, located, are_outlines=locator.detector is None)

    def _things(self, threshold: float, photo: Photo, grid: Tensor | None, sighting: Sighting | None) -> list[Thing]:
        boxes, chances = self._located(self._fitted().locator, photo, grid, sighting, threshold)
        scores, labels = chances.max(1)
        rows = [row for row in scores.argsort(descending=True, stable=True).tolist() if scores[row] >= threshold]
        classes = self._fitted().classes
        return [
            Thing(classes[labels[row]], as_box(boxes[row]), round(float(scores[row]), SCORE_DIGITS))
            for row in rows[:MAX_THINGS]
        ]

    def _tags(self, threshold: float, photo: Photo, grid: Tensor | None, sighting: Sighting | None) -> list[Thing]:
        pairs = zip(self._fitted().classes, self._chances(photo, grid, sighting), strict=True)
        return [Thing(label, WHOLE, chance) for label, chance in pairs if chance >= threshold]

    def _chances(self, photo: Photo, grid: Tensor | None, sighting: Sighting | None) -> list[float]:
        """A boxed class's chance is its best box's, and any other's is its name's."""
        locator = self._fitted().locator
        chances = torch.zeros(locator.classes)
        if sighting:
            chances[locator.named] = sighting.chances
        if locator.boxed:
            rows = [row for row, label in enumerate(locator.named) if label in locator.boxed]
            of_boxed = locator._replace(named=[locator.named[row] for row in rows])
            seen = Sighting(sighting.shares[rows]) if sighting and rows else None
            found = self._located(of_boxed, photo, grid, seen, self.threshold / 2).chances
            chances[locator.boxed] = torch.cat([found, torch.zeros(1, locator.classes)]).amax(0)[locator.boxed]
        return [round(chance, SCORE_DIGITS) for chance in chances.tolist()]

    def _threshold(self, asked: float | None = None) -> float:
        threshold = self.threshold if asked is None else asked
        check_number("threshold", threshold, 0, 1)
        return threshold

    def _fitted(self) -> saved.Learnt:
        if not hasattr(self, "_learnt"):
            raise Unavailable("The finder has no boxes or names yet. Call fit first.")
        return self._learnt


def box_classifier(task: Task, encoder: Encoder, progress: Progress | None = None) -> Model:
    """The task's classifier as it names boxes: with no good class, and nothing learnt from the pile's whole photos."""
    return Model.from_task(task, encoder, progress, with_pile=False, metric=DEFAULT_METRIC, good=NO_GOOD_CLASS)


def _raising(result: T | InputError) -> T:
    if isinstance(result, InputError):
        raise result
    return result
