"""A pile of photos, and the few questions that sort it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from types import MappingProxyType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier.model import Model
from fewshot.classifier.naming import Naming
from fewshot.classifier.ridge import Ridge, crowding, spread, usual_penalty
from fewshot.data.names import means_none
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.encoders.sentences import sentence
from fewshot.encoders.streams import collect
from fewshot.errors import InputError, check_number
from fewshot.matching.matcher import Matcher
from fewshot.matching.neighbours import nearest
from fewshot.photos.sources import Source, as_photos
from fewshot.pile.copies import find_copies
from fewshot.pile.groups import find_groups
from fewshot.progress import Progress, counted
from fewshot.runtime.kernels import linear
from fewshot.runtime.lanes import in_lanes
from fewshot.runtime.workers import batched
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task

_NEIGHBOURS = 24  # that one answer can speak for
_SMOOTHED = 8  # of them, that a photo's vector is averaged with
_SAMPLE = 256  # photos, about, whose sets are held at once
_NEW = 0.3  # the gain in coverage, against the first question's, above which the pile is still being explored


def _part_of(progress: Progress | None, total: int, at_least: int = 0) -> Progress | None:
    """Two passes over the photos as one count, which never goes back."""
    return progress and (lambda done, _: progress(max(done, at_least), total))


def _is_refusal(label: Any) -> bool:
    return isinstance(label, str) and means_none(label)


class Pile:
    """Photos with no labels yet. `suggest` says which to ask about, `label` takes an answer, and `labels` sorts all.

    Unlike `Classifier`, a pile has `refine` on unless it is switched off: its photos learn from each other, so one
    photo's answer may depend on the rest. The other keywords are `Classifier`'s. A photo that can't be read raises
    InputError. Answers and names are kept in `task`, and nowhere else.
    """

    def __init__(
        self,
        images: Iterable[Source],
        encoder: Encoder | str | Path = DEFAULT_ENCODER,
        progress: Progress | None = None,
        *,
        refine: bool = True,
        descriptions: Mapping[Any, str] | None = None,
        **settings: Any,
    ) -> None:
        self.photos = as_photos(images)
        self.encoder = encoder if isinstance(encoder, Encoder) else load_encoder(encoder)
        self.settings: dict[str, Any] = {"refine": refine, **settings}
        self.skipped: set[int] = set()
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
        self.task = Task("Pile")
        for photo in self.photos:
            self.task.add_photo(photo, in_pile=True)
        self.add_names(descriptions or {})

    def __len__(self) -> int:
        return len(self.photos)

    @property
    def given(self) -> Mapping[int, Any]:
        """The answers so far, by index, with None for a photo of no class. `label` and `unlabel` change them."""
        taught = {item.photo.key: item.label for item in (*self.task.strangers, *self.task.examples)}
        keys = (photo.key for photo in self.photos)
        return MappingProxyType({index: taught[key] for index, key in enumerate(keys) if key in taught})

    @property
    def descriptions(self) -> Mapping[Any, str]:
        """The text for each class that has one. `add_names` adds to them."""
        return MappingProxyType(self.task.described())

    def label(self, index: int, label: Any) -> None:
        """Give a photo and its copies a class, which may be new. None or "None of these" says that it has no class."""
        if isinstance(label, str) and not label.strip():
            raise InputError("A label can't be empty. For a photo of no class, give None.")
        self.unlabel(index)
        self.task.say(self._items(index), None if _is_refusal(label) else label)

    def unlabel(self, index: int) -> None:
        """Take back the answer for a photo and its copies. A class that nothing else speaks of goes with it."""
        items = self._items(index)
        self.task.leave_to_model(items)
        for label in {item.label for item in items} - {None, *self.task.filled_classes(), *self.task.descriptions}:
            self.task.remove_class(label)

    def skip(self, index: int) -> None:
        """Don't suggest this photo again."""
        self.skipped.update(self.copies(index))

    def add_names(self, names: str | Iterable[str] | Mapping[Any, str]) -> None:
        """Classes that have no photo yet: a name, several names, or a description for each label."""
        if not isinstance(names, Mapping):
            names = {name: name for name in ([names] if isinstance(names, str) else names)}
        names = {label: text for label, text in names.items() if not _is_refusal(label)}
        self.task.classes = list(dict.fromkeys([*self.task.classes, *names]))
        self.task.descriptions |= names

    def follow(self, task: Task) -> None:
        """Work on another task, which has the pile's photos among its queries."""
        self.task, self.settings["use_names"] = task, task.settings.use_names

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
        (_, scores, taught), given = self._quick_scores(), self.given
        is_open = torch.tensor([original == index for index, original in enumerate(self.originals)], dtype=torch.bool)
        is_open[[*given, *self.skipped]] = False
        cover = F.pad(linear(self._plain, taught), (0, 1)).amax(1)
        margins = -scores.topk(2).values.diff()[:, 0] if scores.shape[1] > 1 else torch.zeros(len(self))
        first = (self._cosines.clamp(min=0).square().sum(1) + 1).max() if len(self) else 1
        chosen: list[int] = []
        while len(chosen) < count and is_open.any():
            gains = (self._cosines - cover[self._neighbours]).relu().square().sum(1) + (1 - cover).square()
            turn = len(given) + len(chosen)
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
        model = Model(
            self.encoder, descriptions=dict(self.descriptions) if self._reads_names else None, **self.settings
        )
        photos, labels = [item.photo for item in self.task.examples], [item.label for item in self.task.examples]
        return model.fit(photos, labels, strangers=[item.photo for item in self.task.strangers])

    def labels(self) -> list[Any]:
        """The closest class of every photo, in order. A person's answer stands, and with no class yet all are None."""
        classes, given = self._classes(), self.given
        closest = (
            self.classifier().predict(self.photos).tolist() if len(classes) > 1 else [*classes, None][:1] * len(self)
        )
        return [given.get(index, label) for index, label in enumerate(closest)]

    @property
    def _reads_names(self) -> bool:
        return self._meanings is not None and self.settings.get("use_names", True)

    def _classes(self) -> list[Any]:
        return sorted(self.task.classes if self._reads_names else self.task.filled_classes())

    def _items(self, index: int) -> list[Item]:
        """The task's queries for a photo and its copies."""
        check_number("index", index, 0, len(self) - 1, whole=True)
        keys = {self.photos[copy].key for copy in self.copies(index)}
        return [item for item in self.task.queries if item.photo.key in keys]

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
        classes, given, described = self._classes(), self.given, self.descriptions
        rows = [index for index, label in given.items() if label is not None]
        in_pile = {self.photos[row].key for row in rows}
        others = [item for item in self.task.examples if item.photo.key not in in_pile]
        outside, meanings = self._condensed(self.encoder.encode([item.photo for item in others]))
        answered = torch.cat([self._plain[list(given)], outside])
        if not classes:
            return classes, torch.zeros(len(self), 0), answered
        places = {label: place for place, label in enumerate(classes)}
        labels = [places[label] for label in (*map(given.get, rows), *(item.label for item in others))]
        targets = F.one_hot(torch.tensor(labels, dtype=torch.long), len(classes)).float()
        vectors = torch.cat([self._plain[rows], outside])
        ridge = Ridge(vectors, usual_penalty(targets, spread(vectors, targets)) * crowding(targets))
        if self._meanings is None or meanings is None or not self._reads_names:
            return classes, self._plain @ ridge.weights(targets), answered
        names = self.encoder.read_text([sentence(label, described.get(label)) for label in classes]).T
        cosines = torch.cat([self._meanings[rows], meanings]) @ names
        naming = Naming(cosines, targets, ridge)
        scores = self._plain @ ridge.weights(targets - naming.evidence(cosines))
        return classes, scores + naming.evidence(self._meanings @ names), answered
