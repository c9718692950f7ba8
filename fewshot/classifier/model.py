"""The classifier: fit on a few examples or just names, then answer for any number of images."""

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier import precomputed, saved
from fewshot.classifier.answers import Answer
from fewshot.classifier.classes import ClassJudge
from fewshot.classifier.judging import Judged, judged
from fewshot.classifier.novelty import NoveltyJudge, PatchMethod
from fewshot.classifier.picking import FEW_EXAMPLES, named_objects
from fewshot.classifier.shortcut import Shortcut, has_shortcut
from fewshot.classifier.verdicts import Judge, Verdicts
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.method import Method
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.encoders.sentences import could_be_name, sentence
from fewshot.errors import InputError, check_choice
from fewshot.matching.matcher import Matcher
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M, SET_METRICS
from fewshot.matching.terms import Match
from fewshot.methods import make_method
from fewshot.photos.sources import Box, Photo, Source, as_photos, several
from fewshot.progress import Progress, counted
from fewshot.storage.records import reading
from fewshot.tasks import file as task_file
from fewshot.tasks.examples import as_labels, check_count, check_distinct, check_labels, check_survivors
from fewshot.tasks.settings import DEFAULT_KEEP, DEFAULT_LEARNING, TaskSettings
from fewshot.tasks.task import Task

RUNNERS_UP = 2

Skip = Callable[[InputError], object]


class Unavailable(InputError, AttributeError):
    """This classifier lacks what was asked for. It is an AttributeError too, as `hasattr` and `dir` expect."""


class Model:
    """Classifies by the class whose examples and name match best. Its methods follow scikit-learn's.

    With `refine`, the images of one call also learn from each other; without it, no image affects another.
    `keep` is the share of real members that "none of these" aims to keep, `top_m` belongs to that metric,
    and `simplex` changes the encoder's `SimplexSettings`. Labels that are text count as names unless `use_names` is
    off. `descriptions` stand in for names, and one whose label has no example adds that class. `learning` is
    "ridge", or "prototype" for the mean of each class's examples. With `shortcut`, and without `refine`, the default
    encoder skips its larger backbone for an image that the smaller one is sure of.

    A change to `keep`, `refine` or `shortcut` counts at once. A change to any other setting counts from the next `fit`.
    """

    _not_fitted: type[InputError] = Unavailable

    def __init__(
        self,
        encoder: Encoder | str | Path = DEFAULT_ENCODER,
        metric: str = DEFAULT_METRIC,
        refine: bool = False,
        *,
        keep: float = DEFAULT_KEEP,
        top_m: int = DEFAULT_TOP_M,
        simplex: Mapping[str, Any] | None = None,
        use_names: bool = True,
        descriptions: Mapping[Any, str] | None = None,
        learning: str = DEFAULT_LEARNING,
        shortcut: bool = True,
    ) -> None:
        self.encoder, self.metric, self.refine = encoder, metric, refine
        self.keep, self.top_m, self.simplex = keep, top_m, simplex
        self.use_names, self.descriptions, self.learning = use_names, descriptions, learning
        self.shortcut = shortcut

    def fit(
        self,
        images: Iterable[Source],
        labels: Iterable[Any],
        progress: Progress | None = None,
        skip: Skip | None = None,
        strangers: Iterable[Source] = (),
    ) -> Self:
        """`strangers` are images that belong to none of the classes.

        A bad example or stranger raises InputError or, with `skip`, is reported to that function and left out.
        A fit that fails leaves the classifier as it was.
        """
        fitted = copy.copy(self)._fit(images, labels, progress, skip, strangers)
        vars(self).update(vars(fitted))
        return self

    @classmethod
    def from_task(
        cls, task: Task, encoder: Encoder | str | None = None, progress: Progress | None = None, **changes: Any
    ) -> Self:
        """Fitted to a task's examples and names, with its settings but for `changes`. It answers as the app does."""
        encoder = encoder or task.settings.encoder
        encoder = encoder if isinstance(encoder, Encoder) else load_encoder(encoder)
        settings = {**vars(task.settings), "shortcut": False, **changes, "encoder": encoder}
        if settings["use_names"] and encoder.network.reads_text:
            settings["descriptions"] = task.described()
        examples, strangers = ([one.photo for one in items] for items in (task.examples, task.strangers))
        return cls(**settings).fit(examples, [one.label for one in task.examples], progress, strangers=strangers)

    def predict(self, images: Iterable[Source]) -> np.ndarray:
        """The closest class of each image. `is_known` says whether it is close enough."""
        best = self.logits(images).argmax(1)
        return self.classes_[best]

    def predict_proba(self, images: Iterable[Source]) -> np.ndarray:
        """[images, classes], in the order of `classes_`, given that each image is of one of them."""
        return self._verdicts(images).logits.double().softmax(-1).numpy()

    def logits(self, images: Iterable[Source]) -> np.ndarray:
        """[images, classes]: their softmax is `predict_proba`."""
        return self._verdicts(images).logits.numpy()

    def decision_function(self, images: Iterable[Source]) -> np.ndarray:
        """The logits or, with two classes, the second's lead over the first, as scikit-learn's scorers expect."""
        logits = self.logits(images)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def score_samples(self, images: Iterable[Source]) -> np.ndarray:
        """Higher is more like a member of some class. One class is enough."""
        return self._verdicts(images).standing.numpy()

    def is_known(self, images: Iterable[Source]) -> np.ndarray:
        """False for each image that belongs to none of the classes."""
        verdicts = self._verdicts(images)
        return self.judge_.known(verdicts, self.keep).numpy()

    def score(self, images: Iterable[Source], labels: Iterable[Any], sample_weight: Any = None) -> float:
        """The share of images whose closest class is their label."""
        given, predicted = as_labels(labels), self.predict(images).tolist()
        check_count(len(predicted), given)
        return float(np.average(list(map(operator.eq, predicted, given)), weights=sample_weight))

    def answer(self, image: Source) -> Answer:
        (answer,) = self.answers([image])
        if isinstance(answer, InputError):
            raise answer
        return answer

    def answers(self, images: Iterable[Source], progress: Progress | None = None) -> Iterator[Answer | InputError]:
        """For each image in turn, its answer or what is wrong with it. Without `refine`, as the images come."""
        for names, vectors, verdicts in self._judged(images, progress):
            rows = self._answer_fields(vectors, verdicts)
            yield from (name if isinstance(name, InputError) else Answer(name, *next(rows)) for name in names)

    def ranked(self, image: Source) -> list[Any]:
        """All classes, the closest first."""
        return self.classes_[(-self.logits([image])[0]).argsort(kind="stable")].tolist()

    def match(self, image: Source, label: Any) -> Match:
        """How the image's mappers match those of a class's prototype, under a set metric."""
        judge, target = self.class_judge_, self.index_of(label)
        metric, top_m = self._settings.metric, self._settings.top_m
        if metric not in SET_METRICS:
            raise InputError(f"Only {', '.join(SET_METRICS)} have a term for each mapper, and {metric!r} has not.")
        if not judge.filled[target]:
            raise InputError(f"The class {label!r} has only a name, and no example to match.")
        features = self.method_.describe([image])[0]
        return Match.find(judge.matcher, features, int(judge.places[target]), metric, top_m)

    def index_of(self, label: Any) -> int:
        if label not in (classes := self.classes_.tolist()):
            raise InputError(f"There is no class {label!r}.")
        return classes.index(label)

    def name_vector(self, label: Any) -> Tensor:
        if (names := self.class_judge_.names) is None:
            raise InputError("This classifier doesn't use names.")
        return names[self.index_of(label)]

    @property
    def names_used_(self) -> list[Any]:
        """The classes whose name or description counts."""
        naming = self.judge_.naming if isinstance(self.judge_, ClassJudge) else None
        return self.classes_[naming.in_use.numpy()].tolist() if naming else []

    @property
    def class_judge_(self) -> ClassJudge:
        self._check_fitted()
        if not isinstance(self.judge_, ClassJudge):
            raise Unavailable("This needs at least two classes.")
        return self.judge_

    @property
    def matcher_(self) -> Matcher:
        return self.class_judge_.matcher

    def takes_shortcut(self) -> bool:
        """Whether the shortcut is switched on and applies to this encoder, these settings and these examples."""
        self._check_fitted()
        return self._shortcut() is not None

    def snapshot(self) -> saved.Saved:
        """The encoder's weights, the settings that the answers follow now, and what was learnt."""
        self._check_fitted()
        settings = asdict(replace(self._settings, keep=_plain(self.keep), refine=_plain(self.refine)))
        del settings["encoder"]
        settings |= {"descriptions": list(self._descriptions.items()), "shortcut": bool(self.shortcut)}
        return saved.Saved(self.encoder_.checkpoint if self.encoder_ else None, settings, self._learnt)

    def fingerprint(self) -> str:
        """Equal for classifiers with the same encoder, settings and examples, on any machine and after `load`."""
        return self.snapshot().fingerprint(self.takes_shortcut())

    def save(self, path: str | Path) -> None:
        """One file with the examples' and names' features, the settings and the encoder's weights, but no photos."""
        saved.write(path, self.snapshot())

    @classmethod
    def load(cls, path: str | Path, **changes: Any) -> Self:
        """Open a file from `save`, or a task that was downloaded from the app. Keywords change its settings."""
        if task_file.is_task_file(path):
            task, weights = task_file.read(path)
            if weights and "encoder" not in changes:
                changes["encoder"] = Encoder(Checkpoint.from_bytes(weights, str(path)))
            return cls.from_task(task, **changes)
        stored = saved.read(path)
        encoder = Encoder(stored.checkpoint) if stored.checkpoint else precomputed.NAME
        with reading("classifier", str(path)):
            model, learnt = cls(encoder, **stored.with_changes(changes)), stored.learnt
            classes = check_labels(len(learnt.examples), learnt.labels, model.descriptions or ())
            model._freeze_settings()
            model._choose_method(encoder, len(classes) == 1 and bool(learnt.labels), learnt.examples)
            return model._learn(learnt._replace(names=None) if "descriptions" in changes else learnt)

    def _fit(
        self,
        images: Iterable[Source],
        labels: Iterable[Any],
        progress: Progress | None,
        skip: Skip | None,
        strangers: Iterable[Source],
    ) -> Self:
        is_own = self.encoder == precomputed.NAME
        inputs, given = list(precomputed.rows_of(images)) if is_own else as_photos(images), as_labels(labels)
        self._freeze_settings()
        classes = check_labels(len(inputs), given, self._descriptions)
        self._choose_method(self.encoder, len(classes) == 1 and bool(inputs), inputs)

        features, names = self._encode(inputs, progress, skip)
        inputs, given = [inputs[index] for index in names], [given[index] for index in names]
        check_survivors(classes, check_labels(len(inputs), given, self._descriptions))
        if not is_own:
            check_distinct(inputs, given)

        others = self.method_.inputs(strangers)
        other_features, other_names = self._encode(others, None, skip)
        others = [others[index] for index in other_names]

        keys = None if is_own else [photo.key for photo in (*inputs, *others)]
        self._learn(saved.Learnt(features, given, list(names.values()), other_features, photo_keys=keys))
        return self._pick_objects(inputs)

    def _encode(self, inputs: list[Any], progress: Progress | None, skip: Skip | None) -> tuple[Tensor, dict[int, str]]:
        """The features of the inputs that can be read, and the name of each by its index in `inputs`."""
        features, names = torch.empty(len(inputs), *self.method_.shape), dict[int, str]()
        for index, (name, result) in enumerate(counted(self.method_.named_stream(inputs), len(inputs), progress)):
            if isinstance(result, Tensor):
                features[len(names)] = result
                names[index] = name
            elif skip:
                skip(result)
            else:
                raise result
        return features[: len(names)], names

    def _freeze_settings(self) -> None:
        """Copy the constructor's arguments for the fitted model to use. Raises InputError for a bad value."""
        chosen = {field.name: _plain(getattr(self, field.name)) for field in fields(TaskSettings)}
        chosen.update(encoder="", simplex={name: _plain(value) for name, value in (self.simplex or {}).items()})
        self._settings = TaskSettings(**chosen)
        self._descriptions = {_plain(label): text for label, text in (self.descriptions or {}).items()}

    def _choose_method(self, encoder: Encoder | str | Path, is_one_class: bool, rows: Iterable[Any]) -> None:
        settings = self._settings
        self.encoder_: Encoder | None = None
        if encoder == precomputed.NAME:
            self.method_: Method = precomputed.Precomputed(settings.metric, settings.top_m, precomputed.shape_of(rows))
            return
        self.encoder_ = encoder if isinstance(encoder, Encoder) else load_encoder(encoder)
        if is_one_class and self.encoder_.network.reads_patches:
            self.method_ = PatchMethod(self.encoder_, settings.metric)
        else:
            self.method_ = make_method(self.encoder_, settings.metric, settings.top_m, settings.simplex)

    def _learn(self, learnt: saved.Learnt) -> Self:
        self.classes_ = np.unique([*learnt.labels, *self._descriptions])
        self.targets_ = (
            torch.from_numpy(np.searchsorted(self.classes_, learnt.labels)) if learnt.labels else torch.zeros(0).long()
        )
        self.examples_, self.example_names_ = learnt.examples, learnt.example_names
        self.picked_boxes_: list[Box | None] = [None] * len(learnt.examples)
        check_choice("shape of features", tuple(learnt.examples.shape[1:]), [self.method_.shape])
        if len(self.classes_) == 1 and learnt.labels:
            self.judge_: Judge = NoveltyJudge(learnt.examples, learnt.strangers)
        else:
            learnt = learnt._replace(names=self._name_vectors(learnt))
            sizes = learnt.examples, self.targets_, len(self.classes_)
            self.judge_ = ClassJudge(self.method_, *sizes, self._settings.learning, learnt.names, learnt.strangers)
        self._learnt, self.calibrated_ = learnt, self.judge_.is_calibrated
        self._shortcuts: dict[float, Shortcut | None] = {}
        return self

    def _name_vectors(self, learnt: saved.Learnt) -> Tensor | None:
        classes, described = self.classes_.tolist(), self._descriptions
        use_names = self._settings.use_names
        can_read = use_names and self.method_.reads_text
        if not can_read and (bare := sorted(set(classes) - set(learnt.labels))):
            remedy = f"an encoder that reads names, such as {DEFAULT_ENCODER}" if use_names else "use_names"
            raise InputError(f"A class with no example, such as “{bare[0]}”, needs {remedy}.")
        if not can_read or not (described or any(map(could_be_name, classes))):
            return None
        if learnt.names is not None:
            return learnt.names
        return self.method_.encoder.read_text([sentence(label, described.get(label)) for label in classes])

    def _pick_objects(self, photos: list[Photo]) -> Self:
        judge, metric = self.judge_, self._settings.metric
        if not (isinstance(judge, ClassJudge) and judge.naming and judge.names is not None and metric in SET_METRICS):
            return self
        is_open = torch.tensor([photo.box is None for photo in photos], dtype=torch.bool)
        rows = ((judge.naming.in_use & (judge.shots <= FEW_EXAMPLES))[self.targets_] & is_open).nonzero()[:, 0].tolist()
        chosen = [photos[row] for row in rows], self.examples_[rows], judge.names[self.targets_[rows]]
        if picks := list(named_objects(self.method_.encoder, *chosen)):
            for index, _, features in picks:
                self.examples_[rows[index]] = features
            self._learn(self._learnt)
            for index, box, _ in picks:
                self.picked_boxes_[rows[index]] = box
        return self

    def _shortcut(self) -> Shortcut | None:
        """Made on first use, and again if `keep` is changed."""
        if not self.shortcut or self.refine or not isinstance(judge := self.judge_, ClassJudge):
            return None
        if self.keep not in self._shortcuts:
            made = Shortcut(judge, self._learnt.strangers, self.keep) if has_shortcut(judge) else None
            self._shortcuts[self.keep] = made
        return self._shortcuts[self.keep]

    def _judged(self, images: Iterable[Source], progress: Progress | None = None) -> Iterator[Judged]:
        self._check_fitted()
        sources = images if self.encoder_ is None else several(images)
        return judged(self.method_, self.judge_, sources, progress, self.refine, self._shortcut())

    def _verdicts(self, images: Iterable[Source]) -> Verdicts:
        parts = []
        for names, _, verdicts in self._judged(images):
            if fault := next((name for name in names if isinstance(name, InputError)), None):
                raise fault
            parts.append(verdicts)
        parts = parts or [self.judge_.verdicts(self.judge_.read(self.examples_[:0]))]
        return Verdicts(*map(torch.cat, zip(*parts, strict=True)))

    def _answer_fields(self, vectors: Tensor, verdicts: Verdicts) -> Iterator[tuple[Any, ...]]:
        """For each query, its Answer's fields after the name."""
        known = self.judge_.known(verdicts, self.keep)
        for rows in torch.arange(len(known)).split(512):
            ranked, order = verdicts.logits[rows].double().softmax(-1).sort(descending=True, stable=True)
            top = slice(1 + RUNNERS_UP)
            alike = (vectors[rows] @ self.judge_.examples.T).where(self.targets_ == order[:, :1], -3)
            closest = F.pad(alike, (1, 0), value=-2).argmax(1) - 1
            columns = (
                self.classes_[order[:, top].numpy()],
                ranked[:, top],
                known[rows],
                closest,
                verdicts.standing[rows],
            )
            for labels, shares, is_known, example, score in zip(*(one.tolist() for one in columns), strict=True):
                runners_up = list(zip(labels[1:], shares[1:], strict=True))
                yield (
                    labels[0],
                    shares[0],
                    is_known,
                    runners_up,
                    None if example < 0 else example,
                    score,
                    self.calibrated_,
                )

    def _check_fitted(self) -> None:
        if not hasattr(self, "judge_"):
            raise self._not_fitted("The classifier has no examples yet. Call fit first.")


def _plain(value: Any) -> Any:
    """A NumPy scalar, such as a parameter search gives, as the Python value that JSON can hold."""
    return value.item() if isinstance(value, np.generic) else value
