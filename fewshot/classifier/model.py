"""The classifier: fit on a few examples or just names, then answer for any number of images."""

import copy
import operator
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fewshot.classifier import precomputed, saved
from fewshot.classifier.answering import answers_of
from fewshot.classifier.answers import Answer
from fewshot.classifier.faults import PatchMethod
from fewshot.classifier.good_class import choose_good, inspected_rows, inspection_of
from fewshot.classifier.picking import FEW_EXAMPLES, named_objects
from fewshot.classifier.scorer import Features, Scorer
from fewshot.classifier.scoring import Scored, scored
from fewshot.classifier.task_arguments import evidence_of, settings_of
from fewshot.classifier.trade import Tally
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.method import Method
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.encoders.sentences import could_be_name, sentence
from fewshot.errors import InputError, check_choice
from fewshot.learner.pile import MOST_PHOTOS
from fewshot.matching.matcher import Matcher
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M, SET_METRICS
from fewshot.matching.terms import Match
from fewshot.methods import make_method
from fewshot.photos.sources import Box, Photo, Source, as_photos, crop, several
from fewshot.progress import Progress, counted
from fewshot.storage.records import reading
from fewshot.tasks import file as task_file
from fewshot.tasks.examples import (
    FEWEST_GOOD,
    as_labels,
    check_count,
    check_distinct,
    check_labels,
    check_survivors,
)
from fewshot.tasks.settings import DEFAULT_KEEP, DEFAULT_LEARNING, TaskSettings, check_aim
from fewshot.tasks.task import Task

_NAME_COUNTS_FROM = 0.5  # the trust in a name from which it is said to count

Skip = Callable[[InputError], object]


class Unavailable(InputError, AttributeError):
    """This classifier lacks what was asked for. It is an AttributeError too, as `hasattr` and `dir` expect."""


class Model:
    """Classifies by the class whose examples and name match best. Its methods follow scikit-learn's.

    With `refine`, the images of one call also learn from each other; without it, no image affects another.
    `keep` is the share of real members that "none of these" aims to keep, `top_m` belongs to that metric,
    and `simplex` changes the encoder's `SimplexSettings`. Labels that are text count as names unless `use_names` is
    off. `descriptions` stand in for names, and one whose label has no example adds that class. `learning` is
    "ridge", or "prototype" for the mean of each class's examples.

    `good` is the class that all others are faults of, or "" for none. By default it is the only class, one that is
    called good or the like, or one with far the most examples. A photo's distance from its patches then counts
    too. `catch` is a share of the faulty photos to call faulty, or `keep_good` a share of the good ones to call good.

    A change to `keep` or `refine` counts at once. A change to any other setting counts from the next `fit`.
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
        good: Any = None,
        catch: float | None = None,
        keep_good: float | None = None,
    ) -> None:
        self.encoder, self.metric, self.refine = encoder, metric, refine
        self.keep, self.top_m, self.simplex = keep, top_m, simplex
        self.use_names, self.descriptions, self.learning = use_names, descriptions, learning
        self.good, self.catch, self.keep_good = good, catch, keep_good

    def fit(
        self,
        images: Iterable[Source],
        labels: Iterable[Any],
        progress: Progress | None = None,
        skip: Skip | None = None,
        strangers: Iterable[Source] = (),
        unlabelled: Iterable[Source] = (),
        by_group: Iterable[bool] | None = None,
    ) -> Self:
        """`strangers` are images that belong to none of the classes. `unlabelled` are images like those that will be
        classified, and what they teach stays in the fitted classifier. `by_group` says for each example whether its
        label was given to a whole group at once, which makes it count less.

        A bad example or stranger raises InputError or, with `skip`, is reported to that function and left out. A bad
        unlabelled image is passed over. A fit that fails leaves the classifier as it was.
        """
        fitted = copy.copy(self)._fit(images, labels, progress, skip, strangers, unlabelled, by_group)
        vars(self).update(vars(fitted))
        return self

    @classmethod
    def from_task(
        cls,
        task: Task,
        encoder: Encoder | str | None = None,
        progress: Progress | None = None,
        *,
        with_pile: bool | None = None,
        **changes: Any,
    ) -> Self:
        """Fitted to a task's examples and names, with its settings but for `changes`. It answers as the app does.

        It learns from the task's pile if the task's setting `refine` says so, or `with_pile` in its place. The keyword
        `refine` is only about the images of later calls, and is off unless it is given.
        """
        encoder = encoder or task.settings.encoder
        encoder = encoder if isinstance(encoder, Encoder) else load_encoder(encoder)
        settings = settings_of(task, encoder.network.reads_text, {**changes, "encoder": encoder})
        evidence = evidence_of(task, task.settings.refine if with_pile is None else with_pile)
        return cls(**settings).fit(**evidence, progress=progress)

    def predict(self, images: Iterable[Source]) -> np.ndarray:
        """The closest class of each image. `is_known` says whether it is close enough."""
        best = self.logits(images).argmax(1)
        return self.classes_[best]

    def predict_proba(self, images: Iterable[Source]) -> np.ndarray:
        """[images, classes], in the order of `classes_`, given that each image is of one of them."""
        return self._column(images, "logits").double().softmax(-1).numpy()

    def logits(self, images: Iterable[Source]) -> np.ndarray:
        """[images, classes]: their softmax is `predict_proba`."""
        return self._column(images, "logits").numpy()

    def decision_function(self, images: Iterable[Source]) -> np.ndarray:
        """The logits or, with two classes, the second's lead over the first, as scikit-learn's scorers expect."""
        logits = self.logits(images)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def score_samples(self, images: Iterable[Source]) -> np.ndarray:
        """Higher is more like a member of some class or, if there is a good class, of that one."""
        return self._column(images, "score").numpy()

    def is_known(self, images: Iterable[Source]) -> np.ndarray:
        """False for each image that belongs to none of the classes, and for all where `gives_verdicts_` is False."""
        return self._column(images, "known").numpy()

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
        for chunk in self._scored(images, progress):
            yield from answers_of(chunk, self.classes_, self.has_fault_maps_)

    def ranked(self, image: Source) -> list[Any]:
        """All classes, the closest first."""
        return self.classes_[(-self.logits([image])[0]).argsort(kind="stable")].tolist()

    def match(self, image: Source, label: Any) -> Match:
        """How the image's mappers match those of a class's prototype, under a set metric."""
        prototypes, target = self.class_scorer_.prototypes, self.index_of(label)
        metric, top_m = self._settings.metric, self._settings.top_m
        if metric not in SET_METRICS:
            raise InputError(f"Only {', '.join(SET_METRICS)} have a term for each mapper, and {metric!r} has not.")
        if not prototypes.filled[target]:
            raise InputError(f"The class {label!r} has only a name, and no example to match.")
        features = self.method_.describe([image])[0]
        return Match.find(prototypes.matcher, features, int(prototypes.places[target]), metric, top_m)

    def as_read(self, examples: Iterable[Photo]) -> list[Photo]:
        """The examples that it was fitted on, each cut to the object that its class's name picked, if it did."""
        return [crop(photo, box) if box else photo for photo, box in zip(examples, self.picked_boxes_, strict=True)]

    def index_of(self, label: Any) -> int:
        if label not in (classes := self.classes_.tolist()):
            raise InputError(f"There is no class {label!r}.")
        return classes.index(label)

    def name_vector(self, label: Any) -> Tensor:
        if (names := self.class_scorer_.learner.lesson.names) is None:
            raise InputError("This classifier doesn't use names.")
        return names[self.index_of(label)]

    @property
    def names_used_(self) -> list[Any]:
        """The classes whose name or description counts."""
        learner = self.scorer_.learner
        return self.classes_[(learner.names.trust(learner.terms) > _NAME_COUNTS_FROM).numpy()].tolist()

    @property
    def is_taught_(self) -> bool:
        """Whether it has any example or stranger, and not only names."""
        return bool(len(self.examples_) or len(self._learnt.strangers))

    @property
    def class_scorer_(self) -> Scorer:
        self._check_fitted()
        if len(self.classes_) == 1 and len(self.targets_):
            raise Unavailable("This needs at least two classes.")
        return self.scorer_

    @property
    def matcher_(self) -> Matcher:
        return self.class_scorer_.prototypes.matcher

    def trade(self, *, catch: float | None = None, keep_good: float | None = None) -> Tally:
        """How many of the faulty examples are caught and of the good ones kept, each judged by the others.

        That is at the threshold that `catch` or `keep_good` gives, or with neither at the usual one.
        """
        self._check_fitted()
        check_aim(catch, keep_good)
        if (inspection := self.scorer_.inspection) is None or not self.gives_verdicts_:
            raise InputError(f"This needs a good class with at least {FEWEST_GOOD} examples.")
        if catch is not None:
            return inspection.trade.at(inspection.trade.catching(catch))
        if keep_good is not None:
            return inspection.trade.at(inspection.trade.keeping(keep_good))
        return inspection.trade.at(inspection.usual_threshold(self.keep))

    def snapshot(self) -> saved.Saved:
        """The encoder's weights, the settings that the answers follow now, and what was learnt."""
        self._check_fitted()
        settings = asdict(replace(self._settings, keep=_plain(self.keep), refine=_plain(self.refine)))
        del settings["encoder"]
        settings |= {"descriptions": list(self._descriptions.items())}
        return saved.Saved(self.encoder_.checkpoint if self.encoder_ else None, settings, self._learnt)

    def fingerprint(self) -> str:
        """Equal for classifiers with the same encoder, settings and examples, on any machine and after `load`."""
        return self.snapshot().fingerprint()

    def save(self, path: str | Path) -> None:
        """One file with the features of the examples, names and pile, the settings and the weights, but no photos."""
        saved.write(path, self.snapshot())

    @classmethod
    def load(cls, path: str | Path, progress: Progress | None = None, **changes: Any) -> Self:
        """Open a file from `save`, or a task that was downloaded from the app. Keywords change its settings."""
        if task_file.is_task_file(path):
            task, weights = task_file.read(path)
            if weights and "encoder" not in changes:
                changes["encoder"] = Encoder(Checkpoint.from_bytes(weights, str(path)))
            return cls.from_task(task, progress=progress, **changes)
        return cls.restore(saved.read(path), str(path), **changes)

    @classmethod
    def restore(cls, stored: saved.Saved, name: str, **changes: Any) -> Self:
        """From a `snapshot`. `name` is its file's, for messages."""
        encoder = Encoder(stored.checkpoint) if stored.checkpoint else precomputed.NAME
        with reading("classifier", name):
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
        unlabelled: Iterable[Source],
        by_group: Iterable[bool] | None,
    ) -> Self:
        is_own = self.encoder == precomputed.NAME
        inputs, given = list(precomputed.rows_of(images)) if is_own else as_photos(images), as_labels(labels)
        grouped = [False] * len(given) if by_group is None else list(map(bool, by_group))
        self._freeze_settings()
        classes = check_labels(len(inputs), given, self._descriptions)
        if len(grouped) != len(given):
            raise InputError(f"There are {len(given)} labels, but by_group has {len(grouped)} values.")
        self._choose_method(self.encoder, len(classes) == 1 and bool(inputs), inputs)

        features, names = self._encode(inputs, progress, skip)
        inputs, given = [inputs[index] for index in names], [given[index] for index in names]
        grouped = [grouped[index] for index in names]
        wanted, classes = classes, check_labels(len(inputs), given, self._descriptions)
        check_survivors(wanted, classes)
        if not is_own:
            check_distinct(inputs, given)

        others = self.method_.inputs(strangers)
        other_features, other_names = self._encode(others, None, skip)
        photos = [*inputs, *(others[index] for index in other_names)]

        learnt = saved.Learnt(
            features,
            given,
            list(names.values()),
            other_features,
            photo_keys=None if is_own else [photo.key for photo in photos],
            by_group=torch.tensor(grouped) if any(grouped) else None,
            good=choose_good(self._settings.good, classes, given),
        )
        if len(classes) > 1:
            learnt = self._with_pile(learnt, self.method_.inputs(unlabelled), progress)
        if patches := self._patch_method(learnt):
            learnt = learnt._replace(
                patches=patches.describe([photos[row] for row in inspected_rows(learnt)[0]]).half()
            )
        return self._learn(learnt)._pick_objects(inputs)

    def _encode(self, inputs: list[Any], progress: Progress | None, skip: Skip | None) -> tuple[Tensor, dict[int, str]]:
        """The features of the inputs that can be read, and the name of each by its index in `inputs`."""
        features, names = torch.empty(len(inputs), *self.method_.shape), dict[int, str]()
        results = zip(self.method_.named(inputs), self.method_.stream(inputs), strict=True)
        for index, ((name, _), result) in enumerate(counted(results, len(inputs), progress)):
            if isinstance(result, Tensor):
                features[len(names)] = result
                names[index] = name
            elif skip:
                skip(result)
            else:
                raise result
        return features[: len(names)], names

    def _with_pile(self, learnt: saved.Learnt, inputs: list[Any], progress: Progress | None) -> saved.Learnt:
        """With the summaries of the unlabelled inputs that can be read or, if they are many, of a fixed sample."""
        sample = [inputs[index] for index in random.Random(0).sample(range(len(inputs)), min(len(inputs), MOST_PHOTOS))]
        results = zip(sample, counted(self.method_.summary_stream(sample), len(sample), progress), strict=True)
        if not (sound := [(one, row) for one, row in results if isinstance(row, Tensor)]):
            return learnt
        keys = sorted({photo.key for photo, _ in sound}) if self.encoder_ else None
        return learnt._replace(pile=torch.stack([row for _, row in sound]), pile_keys=keys)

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
        inspection = inspection_of(learnt, self.classes_.tolist(), self._settings)
        self._patches = self._patch_method(learnt) if inspection else None
        if len(self.classes_) > 1 or not inspection:
            learnt = learnt._replace(names=self._name_vectors(learnt))
        self.scorer_ = Scorer(
            self.method_,
            learnt.examples,
            self.targets_,
            len(self.classes_),
            self._settings.learning,
            learnt.names,
            by_group=learnt.by_group,
            pile=learnt.pile,
            strangers=learnt.strangers,
            inspection=inspection,
        )
        self._learnt, self.good_ = learnt, learnt.good if inspection else None
        self.calibrated_, self.gives_verdicts_ = self.scorer_.is_calibrated, self.scorer_.gives_verdicts
        self.has_fault_maps_ = bool(inspection and (self._patches or isinstance(self.method_, PatchMethod)))
        return self

    def _patch_method(self, learnt: saved.Learnt) -> PatchMethod | None:
        """What reads a photo's patches, if the inspection needs them beside the classes' features."""
        if learnt.good is None or isinstance(self.method_, PatchMethod):
            return None
        reads_patches = self.encoder_ and self.encoder_.network.reads_patches
        return PatchMethod(self.method_.encoder, DEFAULT_METRIC) if reads_patches else None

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
        lesson = self.scorer_.learner.lesson
        # Where some classes have no example, the examples are likely to be corrections, which must stay as they are.
        if lesson.names is None or not lesson.filled.all() or self._settings.metric not in SET_METRICS:
            return self
        may_pick = torch.from_numpy(np.isin(self.classes_, self.names_used_)) & (lesson.shots <= FEW_EXAMPLES)
        is_open = torch.tensor([photo.box is None for photo in photos], dtype=torch.bool)
        rows = (may_pick[self.targets_] & is_open).nonzero()[:, 0].tolist()
        chosen = [photos[row] for row in rows], self.examples_[rows], lesson.names[self.targets_[rows]]
        if picks := list(named_objects(self.method_.encoder, *chosen)):
            for index, _, features in picks:
                self.examples_[rows[index]] = features
            self._learn(self._learnt)
            for index, box, _ in picks:
                self.picked_boxes_[rows[index]] = box
        return self

    def _scored(self, images: Iterable[Source], progress: Progress | None = None) -> Iterator[Scored]:
        self._check_fitted()
        sources = images if self.encoder_ is None else several(images)
        refine = self.refine and len(self.classes_) > 1
        return scored(self.scorer_, self._patches, sources, progress, refine, self.keep)

    def _column(self, images: Iterable[Source], name: str) -> Tensor:
        """One field of `Scores`, for all the images. A bad one raises InputError."""
        parts = []
        for chunk in self._scored(images):
            if fault := next((one for one in chunk.names if isinstance(one, InputError)), None):
                raise fault
            parts.append(getattr(chunk.scores, name))
        if not parts:
            nothing = Features(*(torch.zeros(0, width) for width in self.scorer_.widths))
            return getattr(self.scorer_.scores(nothing), name)
        return torch.cat(parts)

    def _check_fitted(self) -> None:
        if not hasattr(self, "scorer_"):
            raise self._not_fitted("The classifier has no examples yet. Call fit first.")


def _plain(value: Any) -> Any:
    """A NumPy scalar, such as a parameter search gives, as the Python value that JSON can hold."""
    return value.item() if isinstance(value, np.generic) else value
