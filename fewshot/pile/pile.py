"""A pile of photos, and the few questions that sort it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier.model import Model
from fewshot.classifier.naming import Naming
from fewshot.classifier.ridge import Ridge, crowding, spread, usual_penalty
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.encoders.sentences import sentence
from fewshot.encoders.streams import collect
from fewshot.errors import InputError, check_number
from fewshot.matching.matcher import Matcher
from fewshot.matching.neighbours import nearest
from fewshot.photos.sources import Photo, Source, as_photos
from fewshot.pile.copies import find_copies
from fewshot.pile.groups import find_groups
from fewshot.progress import Progress, counted
from fewshot.runtime.kernels import linear
from fewshot.runtime.lanes import in_lanes
from fewshot.runtime.workers import batched
from fewshot.tasks.task import Task

_NEIGHBOURS = 24  # that one answer can speak for
_SMOOTHED = 8  # of them, that a photo's vector is averaged with
_SAMPLE = 256  # photos, about, whose sets are held at once
_NEW = 0.3  # the gain in coverage, against the first question's, above which the pile is still being explored


def _part_of(progress: Progress | None, total: int, at_least: int = 0) -> Progress | None:
    """Two passes over the photos as one count, which never goes back."""
    return progress and (lambda done, _: progress(max(done, at_least), total))


class Pile:
    """Photos with no labels yet. `suggest` says which to ask about, `label` takes an answer, and `labels` sorts all.

    Keywords are `Classifier`'s. A photo that can't be read raises InputError.
    """

    def __init__(
        self,
        images: Iterable[Source],
        encoder: Encoder | str | Path = DEFAULT_ENCODER,
        progress: Progress | None = None,
        **settings: Any,
    ) -> None:
        self.photos = as_photos(images)
        self.encoder = encoder if isinstance(encoder, Encoder) else load_encoder(encoder)
        self.settings: dict[str, Any] = {"refine": True} | settings
        self.given: dict[int, Any] = {}  # by index; None for a photo of no class
        self.descriptions: dict[Any, str] = {}
        self.skipped: set[int] = set()
        self._examples: list[tuple[Photo, Any]] = []  # from outside the pile
        # The photos themselves stand in for the classes, so that the space stays the same whatever is answered.
        step, size = max(len(self) // _SAMPLE, 1), len(self)
        sample = self.encoder.encode(self.photos[::step], _part_of(progress, size))
        self._matcher = Matcher(sample if size else torch.zeros(1, *sample.shape[1:]), self.encoder.rule)
        self._plain, self._meanings, wholes = self._read(_part_of(progress, size, len(sample)))
        count = min(_NEIGHBOURS, size - 1)
        self._cosines, self._neighbours = (
            nearest(self._plain, count) if count > 0 else (torch.zeros(size, 0), torch.zeros(size, 0).long())
        )
        self.originals = find_copies(self.photos, wholes, self._neighbours[:, :3])
        near = self._neighbours[:, :_SMOOTHED]
        pull = self._cosines[:, :_SMOOTHED].clamp(min=0).square()
        drawn = F.embedding_bag(near, self._plain, mode="sum", per_sample_weights=pull) if count > 0 else 0
        self._smooth = F.normalize(self._plain + drawn, dim=-1)

    def __len__(self) -> int:
        return len(self.photos)

    def label(self, index: int, label: Any) -> None:
        """Give a photo and its copies a class, which may be new, or None if it is of no class."""
        check_number("index", index, 0, len(self) - 1, whole=True)
        self.given |= dict.fromkeys(self.copies(index), label)

    def unlabel(self, index: int) -> None:
        for copy in self.copies(index):
            self.given.pop(copy, None)

    def skip(self, index: int) -> None:
        """Don't suggest this photo again."""
        self.skipped.update(self.copies(index))

    def add_names(self, names: Iterable[str] | Mapping[Any, str]) -> None:
        """Classes that have no photo yet, or their descriptions."""
        self.descriptions |= names if isinstance(names, Mapping) else {name: name for name in names}

    def follow(self, task: Task) -> None:
        """Take a task's classes and answers, in place of the pile's own. The pile holds some of its queries."""
        taught, keys = task.taught(), {photo.key for photo in self.photos}
        answers = dict.fromkeys(item.photo.key for item in task.strangers) | taught
        self.given = {index: answers[photo.key] for index, photo in enumerate(self.photos) if photo.key in answers}
        self._examples = [(item.photo, item.label) for item in task.examples if item.photo.key not in keys]
        self.settings["use_names"], self.descriptions = task.settings.use_names, task.described()

    def copies(self, index: int) -> list[int]:
        """The photo and its copies and near-copies."""
        return [other for other, original in enumerate(self.originals) if original == self.originals[index]]

    def groups(self, among: Sequence[int] | None = None, count: int | None = None) -> list[list[int]]:
        """Indices of alike photos, each group's odd ones last. `groups(group, 2)` splits one."""
        rows = list(range(len(self)) if among is None else among)
        return [[rows[row] for row in group] for group in find_groups(self._smooth[rows], count)]

    def search(self, phrase: str) -> list[int]:
        """All indices, the best match first."""
        if self._meanings is None:
            raise InputError(f"Searching needs an encoder that reads text, such as {DEFAULT_ENCODER}.")
        fits = self._meanings @ self.encoder.read_text([sentence(phrase)])[0]
        return fits.argsort(descending=True, stable=True).tolist()

    def suggest(self, count: int = 1) -> list[int]:
        """The photos to ask about next: first typical ones of parts that no answer covers, then close calls."""
        _, scores, taught = self._quick_scores()
        is_open = torch.tensor([original == index for index, original in enumerate(self.originals)], dtype=torch.bool)
        is_open[[*self.given, *self.skipped]] = False
        cover = F.pad(linear(self._plain, taught), (0, 1)).amax(1)
        margins = -scores.topk(2).values.diff()[:, 0] if scores.shape[1] > 1 else torch.zeros(len(self))
        first = (self._cosines.clamp(min=0).square().sum(1) + 1).max() if len(self) else 1
        chosen: list[int] = []
        while len(chosen) < count and is_open.any():
            gains = (self._cosines - cover[self._neighbours]).relu().square().sum(1) + (1 - cover).square()
            turn = len(self.given) + len(chosen)
            if scores.shape[1] < 2 or gains[is_open].max() > _NEW * first or turn % 3 == 0:
                index = int(gains.masked_fill(~is_open, -1).argmax())
            else:
                index = int(margins.masked_fill(~is_open, torch.inf).argmin())
            chosen.append(index)
            is_open[index], likeness = False, self._plain @ self._plain[index]
            cover, margins = torch.maximum(cover, likeness), margins + 0.2 * likeness.relu().square()
        return chosen

    def likely(self, index: int, count: int = 5) -> list[Any]:
        """The classes that a photo is likeliest to be of, quickly."""
        classes, scores, _ = self._quick_scores()
        return [classes[place] for place in scores[index].argsort(descending=True)[:count]]

    def classifier(self) -> Model:
        """Fitted to the answers so far."""
        taught = {self.photos[index].key: (self.photos[index], label) for index, label in self.given.items()}
        examples = self._examples + [one for one in taught.values() if one[1] is not None]
        strangers = [photo for photo, label in taught.values() if label is None]
        model = Model(self.encoder, descriptions=self.descriptions if self._reads_names else None, **self.settings)
        return model.fit([photo for photo, _ in examples], [label for _, label in examples], strangers=strangers)

    def labels(self) -> list[Any]:
        """The closest class of every photo, in order. A person's answer stands, and with no class yet all are None."""
        classes = self._classes()
        closest = (
            self.classifier().predict(self.photos).tolist() if len(classes) > 1 else [*classes, None][:1] * len(self)
        )
        return [self.given.get(index, label) for index, label in enumerate(closest)]

    @property
    def _reads_names(self) -> bool:
        return self._meanings is not None and self.settings.get("use_names", True)

    def _classes(self) -> list[Any]:
        named = self.descriptions if self._reads_names else ()
        return sorted({*self.given.values(), *(label for _, label in self._examples), *named} - {None})

    def _read(self, progress: Progress | None) -> tuple[Tensor, Tensor | None, Tensor]:
        """Each photo's condensed set, its meaning, and its whole image's vector. All sets at once would take GBs."""
        stream, shape = counted(self.encoder.stream(self.photos), len(self), progress), self._matcher.unplaced.shape[1:]
        chunks = (collect(chunk, len(chunk), shape) for chunk in batched(stream, _SAMPLE))
        parts = [
            (*self._condensed(sets), F.normalize(sets[:, 0], dim=-1))
            for sets in chain([torch.zeros(0, *shape)], chunks)
        ]
        plain, meanings, wholes = zip(*parts, strict=True)
        return torch.cat(plain), None if meanings[0] is None else torch.cat(meanings), torch.cat(wholes)

    def _condensed(self, sets: Tensor) -> tuple[Tensor, Tensor | None]:
        network = self.encoder.network
        vectors = torch.cat(in_lanes(self._matcher.condense, sets.split(32)))
        return vectors, network.meaning(sets[:, 0]) if network.reads_text else None

    def _quick_scores(self) -> tuple[list[Any], Tensor, Tensor]:
        """The classes, a score [photos, classes] from the ridge regression and the names, and the answered vectors."""
        classes, rows = self._classes(), [index for index, label in self.given.items() if label is not None]
        outside, meanings = self._condensed(self.encoder.encode([photo for photo, _ in self._examples]))
        answered = torch.cat([self._plain[list(self.given)], outside])
        if not classes:
            return classes, torch.zeros(len(self), 0), answered
        places = {label: place for place, label in enumerate(classes)}
        labels = [places[label] for label in (*map(self.given.get, rows), *(label for _, label in self._examples))]
        targets = F.one_hot(torch.tensor(labels, dtype=torch.long), len(classes)).float()
        vectors = torch.cat([self._plain[rows], outside])
        ridge = Ridge(vectors, usual_penalty(targets, spread(vectors, targets)) * crowding(targets))
        if self._meanings is None or meanings is None or not self._reads_names:
            return classes, self._plain @ ridge.weights(targets), answered
        names = self.encoder.read_text([sentence(label, self.descriptions.get(label)) for label in classes]).T
        cosines = torch.cat([self._meanings[rows], meanings]) @ names
        naming = Naming(cosines, targets, ridge)
        scores = self._plain @ ridge.weights(targets - naming.evidence(cosines))
        return classes, scores + naming.evidence(self._meanings @ names), answered
