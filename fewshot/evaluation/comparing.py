"""`fewshot.evaluate`: our encoders and metrics, and a researcher's own, on the same episodes."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from fewshot.data.labelled import Labelled
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.method import Method
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.errors import InputError
from fewshot.evaluation import export, own_features, run
from fewshot.evaluation.own_features import OnOwnFeatures, OwnFeatures
from fewshot.evaluation.own_methods import OwnMethod
from fewshot.evaluation.plan import NO_EXTRAS, Extras, Plan, usable
from fewshot.evaluation.variants import evaluated_method
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M
from fewshot.splits import chosen_part, read_dataset
from fewshot.storage.tables import aligned


@dataclass(frozen=True)
class Comparison:
    """A result for each encoder with each method. Printed, it is a table with each row's difference from the first."""

    episodes: run.Episodes
    results: list[run.Result]

    def rows(self) -> list[tuple[str, ...]]:
        """The table, with its header."""
        first, *others = self.results
        header = "Encoder, metric", "Accuracy, % (95% interval)", "As in the papers", "Paired difference"
        differences = ["", *(one.overall(first).percent("+") for one in others)]
        rows = [
            (one.name, one.overall().percent(), one.accuracy.percent(), difference)
            for one, difference in zip(self.results, differences, strict=True)
        ]
        return [row if others else row[:-1] for row in (header, *rows)]

    def to_json(self) -> str:
        return export.to_json(self.episodes, self.results)

    def __str__(self) -> str:
        return "\n".join([aligned(self.rows()), *run.warnings_of(self.results), *self.episodes.data.problems])


def evaluate(
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    encoders: Any = None,
    methods: Any = DEFAULT_METRIC,
    way: int = Plan.way,
    shot: int = Plan.shot,
    queries: int = Plan.queries,
    episodes: int = Plan.episodes,
    seed: int = Plan.seed,
    part: str | None = None,
    per_class: int | None = None,
    skip_small: bool = False,
    extras: Extras = NO_EXTRAS,
) -> Comparison:
    """Run every encoder with every method on the same seeded episodes.

    `data` is the path of a data set or, with `labels`, precomputed features [rows, dim] or [rows, mappers, dim], which
    then take the place of `encoders`. The other keywords are the options of `fewshot evaluate`.

    `encoders` and `methods` are each one thing, a list, or a dict that gives them names. An encoder is a name, an
    `Encoder`, a `torch.nn.Module` (see `own_features.of_module`), or a pair of precomputed features and their files.
    A method is a metric's name, a scikit-learn estimator, or a function (see `own_methods.OwnMethod`).
    """
    plan = Plan(way, shot, queries, episodes, seed)
    if labels is None:
        if not isinstance(data, str | os.PathLike):
            raise InputError("The data is the path of a data set, or features together with their labels.")
        images = usable(plan.fit(chosen_part(read_dataset(Path(data)), part).first(per_class), skip_small))
        loaded = {
            name: as_encoder(one, name)
            for name, one in named(DEFAULT_ENCODER if encoders is None else encoders).items()
        }
    else:
        if encoders is not None or isinstance(data, str | os.PathLike):
            raise InputError("Labels go with features, which need no encoder. A data set's folders give its labels.")
        images, features = own_features.of_rows(data, labels, "The data")
        images, loaded = images.first(per_class), {"precomputed": features}
    return compare(plan.fit(images, skip_small), plan, pairings(loaded, named(methods)), extras=extras)


def compare(
    images: Labelled, plan: Plan, methods: Iterable[tuple[str, Method | OwnMethod]], **options: Any
) -> Comparison:
    """On images that `usable` and `Plan.fit` have passed. The options are those of `run.evaluate`."""
    drawn = run.Episodes(images, plan)
    return Comparison(drawn, run.evaluate(drawn, methods, **options))


def as_encoder(given: Any, name: str) -> Encoder | OwnFeatures:
    if isinstance(given, Encoder):
        return given
    if isinstance(given, nn.Module):
        return own_features.of_module(given, name)
    if isinstance(given, str | Path):
        return load_encoder(given)
    if isinstance(given, tuple) and len(given) == 2:
        return own_features.of_files(given[0], given[1], name)
    raise InputError(f"An encoder is a name, a torch.nn.Module, or (features, files), and {name} is none of these.")


def pairings(
    encoders: Mapping[str, Encoder | OwnFeatures],
    methods: Mapping[str, Any],
    top_m: int = DEFAULT_TOP_M,
    simplex: Mapping[str, Any] | None = None,
    mappers: Sequence[int] = (),
) -> list[tuple[str, Method | OwnMethod]]:
    """Every encoder with every method, as `run.evaluate` takes them."""

    def on(encoder: Encoder | OwnFeatures, name: str, method: Any) -> Method | OwnMethod:
        metric = method if isinstance(method, str) else DEFAULT_METRIC
        if isinstance(encoder, OwnFeatures):
            reader: Method = OnOwnFeatures(encoder, metric, top_m)
        else:
            reader = evaluated_method(encoder, metric, top_m, simplex, mappers)
        return reader if isinstance(method, str) else OwnMethod(reader, method, name)

    if not (encoders and methods):
        raise InputError("There must be at least one encoder and one method.")
    return [(name, on(encoder, *method)) for name, encoder in encoders.items() for method in methods.items()]


def named(things: Any) -> dict[str, Any]:
    """One thing, a list or a dict, as a dict by name. Things of the same name are numbered."""
    if isinstance(things, Mapping):
        return {str(name): one for name, one in things.items()}
    is_list = isinstance(things, list) or (
        isinstance(things, tuple) and not any(hasattr(one, "shape") for one in things)
    )
    found, counts = {}, Counter[str]()
    for one in things if is_list else [things]:
        name = _name_of(one)
        counts[name] += 1
        found[name if counts[name] == 1 else f"{name} {counts[name]}"] = one
    return found


def _name_of(thing: Any) -> str:
    if isinstance(thing, str | Path):
        return str(thing)
    if isinstance(thing, Encoder):
        return thing.name
    return "precomputed" if isinstance(thing, tuple) else getattr(thing, "__name__", type(thing).__name__)
