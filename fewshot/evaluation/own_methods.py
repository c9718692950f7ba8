"""A researcher's own method: a scikit-learn estimator or a function, given each episode's features."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewshot.encoders.method import Method
from fewshot.errors import InputError, with_place
from fewshot.photos.arrays import to_numpy
from fewshot.progress import Progress, counted


class OwnMethod:
    """`own` is an estimator or its class, or a function of (examples, labels, queries), on the features of `reader`.

    Examples and queries are arrays [images, dim] of the mappers' mean, or [images, mappers, dim] if `own` has the
    attribute `takes_sets`. Labels count from 0. A function returns the queries' labels, or scores [queries, classes].
    """

    def __init__(self, reader: Method, own: Any, name: str) -> None:
        self.reader, self.metric, self._takes_sets = reader, name, getattr(own, "takes_sets", False)
        self._predict: Callable[..., Any] = partial(_fit_and_predict, own) if hasattr(own, "fit") else own
        if not callable(self._predict):
            raise InputError(f"A method is a metric's name, an estimator or a function, and {name} is none of these.")

    def predictions(self, features: Tensor, episodes: Tensor, shot: int, progress: Progress | None = None) -> Tensor:
        """Which of its episode's classes each query is given: [episodes, way, queries]."""
        count, way, size = episodes.shape
        rows = features if self._takes_sets else self.reader.summarise(features)[:, : features.shape[-1]]
        table, predictions = rows.numpy(), np.empty((count, way * (size - shot)), np.int16)
        for number, images in enumerate(counted(episodes.numpy(), count, progress)):
            # Episodes hold their queries class by class, which would give the answers away.
            order = np.random.default_rng(number).permutation(predictions.shape[1])
            examples, queries = table[images[:, :shot].ravel()], table[images[:, shot:].ravel()[order]]
            try:
                answers = to_numpy(self._predict(examples, np.arange(way).repeat(shot), queries))
            except Exception as error:  # anything can go wrong in someone else's code
                raise InputError(f"{self.metric} failed in episode {number + 1}: {with_place(error)}") from error
            predictions[number, order] = self._as_labels(answers, len(queries), way)
        return torch.from_numpy(predictions).view(count, way, -1)

    def _as_labels(self, answers: np.ndarray, queries: int, way: int) -> np.ndarray:
        if answers.shape not in ((queries,), (queries, way)) or answers.dtype.kind not in "biuf":
            raise InputError(
                f"{self.metric} must return {queries} labels or [{queries}, {way}] scores, as numbers. "
                f"It returned {answers.dtype} of the shape {[*answers.shape]}."
            )
        if answers.ndim == 2:
            if np.isnan(answers).any():
                raise InputError(f"{self.metric} returned scores that are NaN.")
            return answers.argmax(1)
        if len(wrong := np.setdiff1d(answers, np.arange(way))):
            raise InputError(f"{self.metric} returned the label {wrong[0]}, but labels are from 0 to {way - 1}.")
        return answers


def _fit_and_predict(estimator: Any, examples: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> Any:
    from sklearn.base import clone

    fresh = estimator() if isinstance(estimator, type) else clone(estimator, safe=False)
    fresh.fit(examples, labels)
    return fresh.predict(queries)
