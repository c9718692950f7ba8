"""A pile of photos, and the few questions that sort it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier.model import Model
from fewshot.data.names import means_none
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.method import Method
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.encoders.sentences import sentence
from fewshot.errors import InputError, check_number
from fewshot.learner.learner import Learner
from fewshot.learner.lesson import Lesson, Summaries
from fewshot.learner.pile import as_pile
from fewshot.matching.calibration import Calibration
from fewshot.matching.matcher import Matcher
from fewshot.matching.names import DEFAULT_METRIC
from fewshot.matching.neighbours import nearest
from fewshot.photos.sources import Source, as_photos
from fewshot.pile.copies import find_copies
from fewshot.pile.groups import find_groups
from fewshot.progress import Progress
from fewshot.runtime.kernels import linear
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task

_NEIGHBOURS = 24  # that one answer can speak for
_SMOOTHED = 8  # of them, that a photo's vector is averaged with
_NEW = 0.3  # the gain in coverage, against the first question's, above which the pile is still being explored
_EXPLORING_EVERY, _LEAST_GAIN = 3, 1e-3  # after that, one question in so many explores, while anything is uncovered
_SETTLED = 4.0  # the logits that one question of a batch is taken to add to the margin of a photo just like it


def _is_refusal(label: Any) -> bool:
    return isinstance(label, str) and means_none(label)


def _meant(label: Any) -> Any:
    if isinstance(label, str) and not label.strip():
        raise InputError("A label can't be empty. For a photo of no class, give None.")
    return None if _is_refusal(label) else label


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
        self._method = Method(self.encoder, DEFAULT_METRIC)
        rows = self._method.summaries(self.photos, progress)
        self._summaries, size = Summaries.of(rows, self.encoder.dim), len(self)
        self._unlabelled = as_pile(rows, self.encoder.dim)
        # The photos themselves stand in for the classes, so that this space stays the same whatever is answered.
        looks = self._summaries.looks[:, None]
        matcher = Matcher(looks if size else torch.zeros(1, 1, self.encoder.dim), self.encoder.rule)
        self._plain = F.normalize(matcher.place(looks)[:, 0], dim=-1)
        self._place, self._guessed = matcher.place, dict[object, Tensor]()
        count = min(_NEIGHBOURS, size - 1)
        self._cosines, self._neighbours = (
            nearest(self._plain, count) if count > 0 else (torch.zeros(size, 0), torch.zeros(size, 0).long())
        )
        self.originals = find_copies(self.photos, F.normalize(self._summaries.looks, dim=-1), self._neighbours[:, :3])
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
        label = _meant(label)
        self.unlabel(index)
        self.task.say(self._items(index), label)

    def label_group(self, indices: Iterable[int], label: Any) -> None:
        """Give a whole group a class, without a look at each photo. Such labels count less, `suggest` may ask about
        them, and a photo's own label goes before them.
        """
        self.task.say_of_group(self._items(*indices), _meant(label))

    def unlabel(self, index: int) -> None:
        """Take back the answer for a photo and its copies. A class that nothing else speaks of goes with it."""
        items = self._items(index)
        labels = {said.label for item in items for said in (item.said, item.said_of_group) if said}
        self.task.leave_to_model(items)
        for label in labels - {None, *self.task.filled_classes(), *self.task.descriptions}:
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
        self.task = task
        self.settings |= {"use_names": task.settings.use_names, "refine": task.settings.refine}

    def copies(self, index: int) -> list[int]:
        """The photo and its copies and near-copies."""
        return [other for other, original in enumerate(self.originals) if original == self.originals[index]]

    def groups(self, among: Sequence[int] | None = None, count: int | None = None) -> list[list[int]]:
        """Indices of alike photos, each group's odd ones last. `groups(group, 2)` splits one."""
        rows = list(range(len(self)) if among is None else among)
        return [[rows[row] for row in group] for group in find_groups(self._smooth[rows], count)]

    def search(self, phrase: str) -> list[int]:
        """All indices, the best match first."""
        if not self._method.reads_text:
            raise InputError(f"Searching needs an encoder that reads text, such as {DEFAULT_ENCODER}.")
        fits = self._summaries.meanings @ self.encoder.read_text([sentence(phrase)])[0]
        return fits.argsort(descending=True, stable=True).tolist()

    def suggest(self, count: int = 1) -> list[int]:
        """The photos to ask about next: first typical ones of parts that no answer covers, then close calls.

        A photo that was named with its group is a close call if another class comes near that label, or beats it.
        """
        given, by_group = self.given, self._given_by_group()
        is_open = torch.tensor([original == index for index, original in enumerate(self.originals)], dtype=torch.bool)
        is_open[[*(given.keys() - by_group.keys()), *self.skipped]] = False
        looked_at = [item.photo for item in self.task.annotated if item.teaches]
        taught = self._place(self._method.summaries(looked_at)[:, None, : self.encoder.dim])[:, 0]
        cover = F.pad(linear(self._plain, F.normalize(taught, dim=-1)), (0, 1)).amax(1)
        cover[list(by_group)] = 1
        margins = self._margins(by_group)
        first = (self._cosines.clamp(min=0).square().sum(1) + 1).max() if len(self) else 1
        chosen: list[int] = []
        while len(chosen) < count and is_open.any():
            gains = (self._cosines - cover[self._neighbours]).relu().square().sum(1) + (1 - cover).square()
            most, is_its_turn = gains[is_open].max(), (len(looked_at) + len(chosen)) % _EXPLORING_EVERY == 0
            if len(self._classes()) < 2 or most > _NEW * first or (is_its_turn and most > _LEAST_GAIN):
                index = int(gains.masked_fill(~is_open, -1).argmax())
            else:
                index = int(margins.masked_fill(~is_open, torch.inf).argmin())
            chosen.append(index)
            is_open[index], likeness = False, self._plain @ self._plain[index]
            cover, margins = torch.maximum(cover, likeness), margins + _SETTLED * likeness.relu().square()
        return chosen

    def likely(self, index: int, count: int = 5) -> list[Any]:
        """The classes that a photo is likeliest to be of."""
        classes = self._classes()
        return [classes[place] for place in self._logits()[index].argsort(descending=True)[:count]]

    def classifier(self) -> Model:
        """Fitted to the answers so far and, with `refine`, to the pile. It answers for each photo on its own."""
        settings = {name: value for name, value in self.settings.items() if name != "refine"}
        return Model.from_task(self.task, self.encoder, with_pile=self.settings["refine"], **settings)

    def labels(self) -> list[Any]:
        """The closest class of every photo, in order. A person's answer stands, and with no class yet all are None."""
        classes, given = self._classes(), self.given
        closest = (
            self.classifier().predict(self.photos).tolist() if len(classes) > 1 else [*classes, None][:1] * len(self)
        )
        return [given.get(index, label) for index, label in enumerate(closest)]

    @property
    def _reads_names(self) -> bool:
        return self._method.reads_text and self.settings.get("use_names", True)

    def _classes(self) -> list[Any]:
        return sorted(self.task.taught_classes() if self._reads_names else self.task.filled_classes())

    def _given_by_group(self) -> dict[int, Any]:
        named = {item.photo.key: item.label for item in self.task.named_in_groups}
        return {index: named[photo.key] for index, photo in enumerate(self.photos) if photo.key in named}

    def _items(self, *indices: int) -> list[Item]:
        """The task's queries for photos and their copies."""
        for index in indices:
            check_number("index", index, 0, len(self) - 1, whole=True)
        originals = {self.originals[index] for index in indices}
        keys = {photo.key for photo, original in zip(self.photos, self.originals, strict=True) if original in originals}
        return [item for item in self.task.queries if item.photo.key in keys]

    def _margins(self, by_group: Mapping[int, Any]) -> Tensor:
        """How far each photo's label leads every other class. That is its group's label, or else its best class."""
        logits, places = self._logits(), {label: place for place, label in enumerate(self._classes())}
        if len(places) < 2:
            return torch.zeros(len(self))
        held = logits.argmax(1)
        named = {index: places[label] for index, label in by_group.items() if label is not None}
        held[list(named)] = torch.tensor(list(named.values()), dtype=torch.long)
        return logits.gather(1, held[:, None])[:, 0] - logits.scatter(1, held[:, None], -torch.inf).amax(1)

    def _logits(self) -> Tensor:
        """The learner's, [photos, classes]. Those for the last state of the task are kept."""
        classes, examples, described = self._classes(), self.task.examples, self.descriptions
        if len(classes) < 2:
            return torch.zeros(len(self), len(classes))
        sentences = [sentence(label, described.get(label)) for label in classes] if self._reads_names else None
        said = tuple((item.photo.key, item.label, item.teaches) for item in examples)
        if (state := (said, repr((classes, sentences)), self.settings["refine"])) not in self._guessed:
            places = {label: place for place, label in enumerate(classes)}
            lesson = Lesson(
                Summaries.of(self._method.summaries([item.photo for item in examples]), self.encoder.dim),
                torch.tensor([places[item.label] for item in examples], dtype=torch.long),
                len(classes),
                self.encoder.read_text(sentences) if sentences else None,
                torch.tensor([not item.teaches for item in examples], dtype=torch.bool),
                self._unlabelled if self.settings["refine"] else None,
            )
            calibration = Calibration.for_learner(self._method.tuning, DEFAULT_METRIC)
            self._guessed = {state: Learner(lesson, self.encoder.rule, calibration).logits(self._summaries)}
        return self._guessed[state]
