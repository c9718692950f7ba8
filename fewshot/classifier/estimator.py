"""The classifier: fit on a few examples, then answer for any number of images."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fewshot.classifier import saved as classifier_file
from fewshot.classifier.confidence import check_keep
from fewshot.classifier.refine import MAX_QUERIES
from fewshot.classifier.verdicts import Judge, Verdicts
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.errors import InputError
from fewshot.matching.matcher import Matcher
from fewshot.matching.metrics import shares, terms
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M
from fewshot.methods import make_method
from fewshot.photos.sources import Photo, Source, as_photos
from fewshot.progress import Progress, counted
from fewshot.storage.records import reading
from fewshot.tasks import file as task_file
from fewshot.tasks.examples import check_examples, check_labels
from fewshot.tasks.settings import DEFAULT_KEEP
from fewshot.tasks.task import Task

RUNNERS_UP = 2
_CHUNK = 32  # queries scored at once


@dataclass(frozen=True)
class Answer:
    """What the classifier says of one image."""

    name: str
    label: Any  # the closest class, even where the image is not known
    confidence: float
    known: bool  # False where the answer is "none of these"
    runners_up: list[tuple[Any, float]]
    closest: int  # the index of the most similar example of that class


@dataclass(frozen=True)
class Matches:
    """The terms of one score, a term for each of the image's mappers."""

    metric: str
    cosines: Tensor  # [the image's mappers, the class's mappers]
    partners: Tensor  # [mappers]: the class's mapper that each is paired with
    shares: Tensor  # [mappers]: how much each pair counts in the score


class Classifier:
    """Classifies by the class whose examples match best. Its methods follow scikit-learn's.

    With `refine`, the images of one call also learn from each other; without it, no image affects another.
    `keep` is the share of real members that "none of these" aims to keep, `top_m` belongs to that metric,
    and `simplex` changes the encoder's `SimplexSettings`.
    """

    def __init__(
        self,
        encoder: Encoder | str | Path = DEFAULT_ENCODER,
        metric: str = DEFAULT_METRIC,
        refine: bool = False,
        *,
        keep: float = DEFAULT_KEEP,
        top_m: int = DEFAULT_TOP_M,
        simplex: Mapping[str, Any] | None = None,
    ) -> None:
        self.encoder, self.metric, self.refine = encoder, metric, refine
        self.keep, self.top_m, self.simplex = keep, top_m, simplex

    def fit(
        self,
        images: Iterable[Source],
        labels: Iterable[Any],
        progress: Progress | None = None,
        skip: Callable[[InputError], object] | None = None,
    ) -> Self:
        """A bad image raises InputError or, with `skip`, is reported to that function and left out."""
        photos = as_photos(images)
        names = labels.tolist() if isinstance(labels, Tensor | np.ndarray) else list(labels)
        check_labels(len(photos), names)
        self._choose_method()
        features, kept = torch.empty(len(photos), *self.method_.shape), list[int]()
        for index, result in enumerate(counted(self.method_.stream(photos), len(photos), progress)):
            if isinstance(result, Tensor):
                features[len(kept)] = result
                kept.append(index)
            elif skip:
                skip(result)
            else:
                raise result
        photos, names = [photos[index] for index in kept], [names[index] for index in kept]
        check_examples(photos, names)
        return self._learn(features[: len(kept)], names, [photo.name for photo in photos])

    @classmethod
    def from_task(
        cls, task: Task, encoder: Encoder | str | None = None, progress: Progress | None = None, **changes: Any
    ) -> Self:
        """Fitted to a task's examples, with its settings but for `changes`."""
        settings = {**vars(task.settings), **changes, "encoder": encoder or task.settings.encoder}
        return cls(**settings).fit([one.photo for one in task.examples], [one.label for one in task.examples], progress)

    def predict(self, images: Iterable[Source]) -> np.ndarray:
        """The closest class of each image. `is_known` says whether it is close enough."""
        best = self.decision_function(images).argmax(1)
        return self.classes_[best]

    def predict_proba(self, images: Iterable[Source]) -> np.ndarray:
        """[images, classes], in the order of `classes_`, given that each image is of one of them."""
        return self._verdicts(images).logits.double().softmax(-1).numpy()

    def decision_function(self, images: Iterable[Source]) -> np.ndarray:
        """[images, classes]: the logits whose softmax is `predict_proba`."""
        return self._verdicts(images).logits.numpy()

    def is_known(self, images: Iterable[Source]) -> np.ndarray:
        """False for each image that belongs to none of the classes."""
        verdicts = self._verdicts(images)
        return self.judge_.known(verdicts, self.keep).numpy()

    def score(self, images: Iterable[Source], labels: Iterable[Any]) -> float:
        """The share of images that get their label."""
        return float(np.mean(self.predict(images) == np.asarray(list(labels))))

    def answer(self, image: Source) -> Answer:
        (answer,) = self.answers([image])
        if isinstance(answer, InputError):
            raise answer
        return answer

    def answers(self, images: Iterable[Source], progress: Progress | None = None) -> Iterator[Answer | InputError]:
        """For each image in turn, its answer or what is wrong with it. Without `refine`, in constant memory."""
        photos = as_photos(images)
        names = (photo.name for photo in photos)
        for faults, verdicts, condensed in self._judge(photos, progress):
            rows = self._answer_fields(verdicts, condensed)
            for fault, name in zip(faults, names, strict=False):
                yield fault or Answer(name, *next(rows))

    def mapper_matches(self, image: Source, label: Any) -> Matches:
        """How the image's mappers match those of a class, under a set metric."""
        self._check_fitted()
        if label not in (classes := self.classes_.tolist()):
            raise InputError(f"There is no class {label!r}.")
        cosines = self.matcher_.similarities(self.method_.describe([image]))[0, classes.index(label)]
        values, partners = terms(cosines, self.metric)
        return Matches(self.metric, cosines, partners, shares(values, self.metric, self.method_.rule, self.top_m))

    @property
    def matcher_(self) -> Matcher:
        return self.judge_.matcher

    def save(self, path: str | Path) -> None:
        """One file with the examples' features, the settings and the encoder's weights, but no photos."""
        self._check_fitted()
        settings = {name: getattr(self, name) for name in ("metric", "refine", "keep", "top_m")}
        settings["simplex"] = dict(self.simplex or {})
        labels = self.classes_[self.targets_.numpy()].tolist()
        checkpoint = self.method_.encoder.checkpoint
        classifier_file.write(
            path, classifier_file.Saved(checkpoint, settings, self.examples_, labels, self.example_names_)
        )

    @classmethod
    def load(cls, path: str | Path, **changes: Any) -> Self:
        """Open a file from `save`, or a task that was downloaded from the app. Keywords change its settings."""
        if task_file.is_task_file(path):
            task, weights = task_file.read(path)
            if weights and "encoder" not in changes:
                changes["encoder"] = Encoder(Checkpoint.from_bytes(weights, str(path)))
            return cls.from_task(task, **changes)
        with reading("classifier", str(path)):
            saved = classifier_file.read(path)
            model = cls(Encoder(saved.checkpoint), **saved.with_changes(changes))
            model._choose_method()
            return model._learn(saved.examples, saved.labels, saved.names)

    def _choose_method(self) -> None:
        check_keep(self.keep)
        if not isinstance(self.encoder, Encoder):
            self.encoder = load_encoder(self.encoder)
        self.method_ = make_method(self.encoder, self.metric, self.top_m, self.simplex)

    def _learn(self, examples: Tensor, labels: list[Any], names: list[str]) -> Self:
        self.classes_, targets = np.unique(labels, return_inverse=True)
        self.examples_, self.targets_, self.example_names_ = examples, torch.from_numpy(targets), names
        self.judge_ = Judge(self.method_, examples, self.targets_)
        self._condensed = torch.cat([self.judge_.condense(part) for part in examples.split(256)])
        return self

    def _judge(
        self, photos: list[Photo], progress: Progress | None = None
    ) -> Iterator[tuple[list[InputError | None], Verdicts, Tensor]]:
        """In chunks: each photo's fault, if any, and the verdicts and condensed features of the sound ones."""
        self._check_fitted()
        if self.refine and len(photos) > MAX_QUERIES:
            raise InputError(f"{len(photos):,} images are over the limit of {MAX_QUERIES:,} that refine takes at once.")
        results, held = counted(self.method_.stream(photos), len(photos), progress), []
        while chunk := list(islice(results, _CHUNK)):
            sound = [one[None] for one in chunk if isinstance(one, Tensor)]
            features = torch.cat([self.examples_[:0], *sound])
            faults = [one if isinstance(one, InputError) else None for one in chunk]
            held.append((faults, self.judge_.verdicts(features), self.judge_.condense(features)))
            if not self.refine:
                yield held.pop()
        if held:
            verdicts, condensed = Verdicts.join(one[1] for one in held), torch.cat([one[2] for one in held])
            faults = [fault for one in held for fault in one[0]]
            yield faults, self.judge_.refined_without_copies(verdicts, condensed), condensed

    def _verdicts(self, images: Iterable[Source]) -> Verdicts:
        parts = []
        for faults, verdicts, _ in self._judge(as_photos(images)):
            if fault := next(filter(None, faults), None):
                raise fault
            parts.append(verdicts)
        return Verdicts.join(parts or [self.judge_.verdicts(self.examples_[:0])])

    def _answer_fields(self, verdicts: Verdicts, condensed: Tensor) -> Iterator[tuple[Any, ...]]:
        """For each query, its Answer's fields after the name."""
        known = self.judge_.known(verdicts, self.keep)
        for rows in torch.arange(len(known)).split(_CHUNK):
            ranked, order = verdicts.logits[rows].double().softmax(-1).sort(descending=True, stable=True)
            top = slice(1 + RUNNERS_UP)
            labels = self.classes_[order[:, top].numpy()]
            closest = (condensed[rows] @ self._condensed.T).where(self.targets_ == order[:, :1], -2).argmax(1)
            columns = (column.tolist() for column in (labels, ranked[:, top], known[rows], closest))
            for names, values, is_known, example in zip(*columns, strict=True):
                yield names[0], values[0], is_known, list(zip(names[1:], values[1:], strict=True)), example

    def _check_fitted(self) -> None:
        if not hasattr(self, "judge_"):
            raise InputError("The classifier has no examples yet. Call fit first.")
