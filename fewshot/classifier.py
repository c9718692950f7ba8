"""The classifier: fit on a few examples, then answer for any number of images."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fewshot.catalog import DEFAULT_ENCODER, DEFAULT_METRIC, DEFAULT_TOP_M
from fewshot.encoders import Encoder, load_encoder
from fewshot.errors import InputError
from fewshot.matching import shares, terms
from fewshot.methods import make_method
from fewshot.progress import Progress, counted
from fewshot.sources import Photo, Source, as_photo, as_photos
from fewshot.tasks import Task, same_image_message

_CHUNK = 32  # queries scored at once
RUNNERS_UP = 2


@dataclass(frozen=True)
class Answer:
    """What the classifier says of one image."""

    name: str
    label: Any
    confidence: float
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
    """Classifies by the class whose examples match best. Its methods follow scikit-learn's."""

    def __init__(
        self,
        encoder: Encoder | str | Path = DEFAULT_ENCODER,
        metric: str = DEFAULT_METRIC,
        *,
        top_m: int = DEFAULT_TOP_M,
    ) -> None:
        self.encoder, self.metric, self.top_m = encoder, metric, top_m

    def fit(self, images: Iterable[Source], labels: Iterable[Any], progress: Progress | None = None) -> Self:
        photos = as_photos(images)
        names = labels.tolist() if isinstance(labels, Tensor | np.ndarray) else list(labels)
        _check_examples(photos, names)
        if not isinstance(self.encoder, Encoder):
            self.encoder = load_encoder(self.encoder)
        self.method_ = make_method(self.encoder, self.metric, self.top_m)
        self.examples_ = self.method_.describe(photos, progress)
        self.example_names_ = [photo.name for photo in photos]
        self.classes_, targets = np.unique(names, return_inverse=True)
        self.targets_ = torch.from_numpy(targets)
        self.matcher_ = self.method_.fit(self.examples_, self.targets_)
        return self

    @classmethod
    def from_task(
        cls, task: Task, encoder: Encoder | None = None, progress: Progress | None = None, **changes: Any
    ) -> Self:
        """Fitted to a task's examples, with its settings but for `changes`."""
        settings = {**vars(task.settings), **changes, "encoder": encoder or task.settings.encoder}
        return cls(**settings).fit([one.photo for one in task.examples], [one.label for one in task.examples], progress)

    def predict(self, images: Iterable[Source]) -> np.ndarray:
        best = self.predict_proba(images).argmax(1)
        return self.classes_[best]

    def predict_proba(self, images: Iterable[Source]) -> np.ndarray:
        """[images, classes], in the order of `classes_`."""
        return self._probabilities(torch.from_numpy(self.decision_function(images))).numpy()

    def decision_function(self, images: Iterable[Source]) -> np.ndarray:
        """The metric's scores, [images, classes]; higher is closer."""
        self._check_fitted()
        parts = self.method_.describe(images).split(_CHUNK)
        return torch.cat([self.method_.scores(self.matcher_, part) for part in parts]).numpy()

    def score(self, images: Iterable[Source], labels: Iterable[Any]) -> float:
        """The share of images that get their label."""
        return float(np.mean(self.predict(images) == np.asarray(list(labels))))

    def answer(self, image: Source) -> Answer:
        self._check_fitted()
        return next(self._answer([as_photo(image).name], self.method_.describe([image])))

    def answers(self, images: Iterable[Source], progress: Progress | None = None) -> Iterator[Answer | InputError]:
        """For each image in turn, its answer or what is wrong with it, in constant memory."""
        self._check_fitted()
        photos = as_photos(images)
        results = zip(photos, counted(self.method_.stream(photos), len(photos), progress), strict=True)
        while chunk := list(islice(results, _CHUNK)):
            good = [(photo.name, result) for photo, result in chunk if isinstance(result, Tensor)]
            answers = (
                self._answer([name for name, _ in good], torch.stack([row for _, row in good])) if good else iter(())
            )
            for _, result in chunk:
                yield result if isinstance(result, InputError) else next(answers)

    def mapper_matches(self, image: Source, label: Any) -> Matches:
        """How the image's mappers match those of a class."""
        self._check_fitted()
        if label not in (classes := self.classes_.tolist()):
            raise InputError(f"There is no class {label!r}.")
        cosines = self.matcher_.similarities(self.method_.describe([image]))[0, classes.index(label)]
        values, partners = terms(cosines, self.metric)
        return Matches(self.metric, cosines, partners, shares(values, self.metric, self.method_.rule, self.top_m))

    def _probabilities(self, scores: Tensor) -> Tensor:
        return (scores.double() * 20).softmax(-1)

    def _answer(self, names: list[str], features: Tensor) -> Iterator[Answer]:
        probabilities = self._probabilities(self.method_.scores(self.matcher_, features))
        values, indices = probabilities.sort(dim=-1, descending=True, stable=True)
        classes = self.classes_.tolist()
        for name, query, ranked, order in zip(names, features, values, indices, strict=True):
            top = slice(1 + RUNNERS_UP)
            best, *others = zip([classes[i] for i in order[top]], ranked[top].tolist(), strict=True)
            yield Answer(name, *best, others, self._closest(query, int(order[0])))

    def _closest(self, query: Tensor, target: int) -> int:
        members = (self.targets_ == target).nonzero()[:, 0]
        if len(members) == 1:
            return int(members)
        return int(members[self.method_.scores(self.matcher_.against(self.examples_[members]), query[None]).argmax()])

    def _check_fitted(self) -> None:
        if not hasattr(self, "matcher_"):
            raise InputError("The classifier has no examples yet. Call fit first.")


def _check_examples(photos: list[Photo], labels: list[Any]) -> None:
    if len(photos) != len(labels):
        raise InputError(f"There are {len(photos)} images but {len(labels)} labels.")
    if not all(isinstance(label, str) for label in labels):
        odd = [label for label in labels if not isinstance(label, int | float | np.number | np.bool_) or label != label]
        if odd:
            raise InputError(f"Labels are all text or all numbers, so {odd[0]!r} can't be one of these.")
    if len(set(labels)) < 2:
        found = f"there is only one class, “{labels[0]}”" if labels else "there are no examples"
        raise InputError(f"Classifying needs examples of at least two classes, but {found}.")
    first: dict[str, int] = {}
    for index, photo in enumerate(photos):
        twin = first.setdefault(photo.key, index)
        if labels[twin] != labels[index]:
            raise InputError(same_image_message(photo.name, labels[index], photos[twin].name, labels[twin]))
