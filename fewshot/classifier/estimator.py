"""The classifier as a scikit-learn estimator. That takes a second to import, so our own programs use `Model`."""

from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from fewshot.classifier.model import Model
from fewshot.errors import InputError


class NotFitted(InputError, NotFittedError):
    pass


class Classifier(Model, ClassifierMixin, BaseEstimator):
    __doc__ = Model.__doc__
    _not_fitted = NotFitted

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scorer_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags
