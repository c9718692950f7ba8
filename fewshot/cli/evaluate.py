"""`fewshot evaluate`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fewshot.cli.console import complain, progress_bar
from fewshot.cli.own_code import FORM, find_object
from fewshot.cli.support import ClassesChoice, CodePageChoice, remark_on
from fewshot.data.dataset import Dataset, open_dataset
from fewshot.data.names import with_counts
from fewshot.encoders.registry import DEFAULT_ENCODER, ENCODERS, checkpoint_path, named_family
from fewshot.errors import InputError, check_choice
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M, METRICS, PROTONET
from fewshot.simplex.settings import SimplexSettings
from fewshot.splits import chosen_part, default_part, parts_of

if TYPE_CHECKING:
    from fewshot.data.labelled import Labelled
    from fewshot.evaluation.comparing import Comparison
    from fewshot.evaluation.own_features import OwnFeatures
    from fewshot.evaluation.plan import Plan

_SEVERAL = "Give it again to compare."
_DATA = "A folder or zip of class folders or of splits, a CSV or JSON list, or an .npz file of features and labels."
_ENCODER = f"{', '.join(ENCODERS)}, or a checkpoint's name or path. By default the first, unless you bring your own."


def evaluate(
    data: Annotated[Path, typer.Argument(help=_DATA)],
    way: Annotated[int, typer.Option(help="Classes in an episode.")] = 5,
    shot: Annotated[int, typer.Option(help="Examples of each class.")] = 1,
    queries: Annotated[int, typer.Option(help="Queries of each class.")] = 15,
    episodes: Annotated[int, typer.Option(help="How many episodes, up to 100,000.")] = 2_000,
    seed: Annotated[int, typer.Option(help="The same seed draws the same episodes.")] = 0,
    encoder: Annotated[list[str] | None, typer.Option(help=f"{_ENCODER} {_SEVERAL}")] = None,
    metric: Annotated[list[str], typer.Option(help=f"{', '.join(METRICS)}, {PROTONET}. {_SEVERAL}")] = [DEFAULT_METRIC],  # noqa: B006
    method: Annotated[
        list[str] | None, typer.Option(help=f"Your scikit-learn estimator or function, as {FORM}. {_SEVERAL}")
    ] = None,
    backbone: Annotated[
        list[str] | None, typer.Option(help=f"Your torch module, or a function that makes it, as {FORM}. {_SEVERAL}")
    ] = None,
    features: Annotated[
        list[Path] | None, typer.Option(help=f"An .npz file of features and their files. {_SEVERAL}")
    ] = None,
    top_m: Annotated[int, typer.Option(min=1, help="How many terms top-m keeps.")] = DEFAULT_TOP_M,
    part: Annotated[str | None, typer.Option(help="train, val or test. By default test, if the data has it.")] = None,
    per_class: Annotated[int | None, typer.Option(min=2, help="Use only each class's first images.")] = None,
    skip_small: Annotated[bool, typer.Option("--skip-small", help="Leave out classes with too few images.")] = False,
    classes: ClassesChoice = None,
    code_page: CodePageChoice = None,
    names: Annotated[bool, typer.Option("--names", help="Let the class names count, which the papers don't.")] = False,
    ridge: Annotated[bool, typer.Option("--ridge", help="Fit the examples, and not only their mean.")] = False,
    refine: Annotated[bool, typer.Option("--refine", help="Let an episode's queries learn from each other.")] = False,
    mappers: Annotated[str, typer.Option(help="Only these mappers, counted from 1, such as 1,2,4,7.")] = "",
    one_object: Annotated[
        bool, typer.Option("--one-object", help="Only images in which the first encoder finds one.")
    ] = False,
    paper: Annotated[bool, typer.Option("--paper", help="The simplex paper's settings, with real crops.")] = False,
    crops: Annotated[int | None, typer.Option(help="Simplex: how many random crops.")] = None,
    lam: Annotated[float | None, typer.Option(help="Simplex: λ, how strongly vertices are drawn together.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Simplex: the fall in error that adds an object.")] = None,
    mix: Annotated[float | None, typer.Option(help="Simplex: a vertex's weight against the crops' mean.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with classes, mistakes and mappers.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, a row for each encoder and metric.")] = False,
) -> None:
    """Measure accuracy over seeded N-way K-shot episodes, with 95% intervals and paired differences."""
    from fewshot.evaluation.plan import Extras, Plan

    if as_json and as_csv:
        raise InputError("Choose one of --json and --csv.")
    plan = Plan(way, shot, queries, episodes, seed)
    if data.suffix.lower() == ".npy":
        raise InputError("Features need their labels. Save both: np.savez(FILE, features=..., labels=...).")
    is_features = data.suffix.lower() == ".npz"
    if is_features and (encoder or backbone or features):
        raise InputError(f"{data} holds features and no images. To compare encoders, give the images and --features.")
    encoders = list(dict.fromkeys(encoder or ([] if is_features or backbone or features else [DEFAULT_ENCODER])))
    if (mappers or one_object) and (is_features or backbone or features):
        raise InputError("--mappers and --one-object are for our encoders alone.")
    metrics = list(dict.fromkeys(name.strip() for names in metric for name in names.split(",")))
    for name in encoders:
        if not named_family(name):
            checkpoint_path(name)
    for name in metrics:
        check_choice("metric", name, [*METRICS, PROTONET])
    if not re.fullmatch(r"[0-9, ]{0,200}", mappers):
        raise InputError(f"--mappers takes numbers with commas between them, such as 1,2,4,7, not {mappers!r}.")
    given = {"crops": crops, "lam": lam, "threshold": threshold, "mix": mix}
    simplex: dict[str, Any] = {"paper": paper} | {name: value for name, value in given.items() if value is not None}
    SimplexSettings.for_encoder({}, **simplex)
    if not is_features:
        images = _images(open_dataset(data, classes, code_page), str(data), part, per_class, plan, skip_small)

    from fewshot.encoders.loading import load_encoder
    from fewshot.evaluation import comparing, own_features
    from fewshot.evaluation.variants import with_one_object

    methods = dict(zip(metrics, metrics, strict=True)) | {one: find_object(one) for one in method or ()}
    own = _own_features(backbone or [], features or [])
    if is_features:
        images, own[data.name] = own_features.of_rows(*own_features.read_arrays(data, "labels"), str(data))
        images = plan.fit(images.first(per_class), skip_small)
        for problem in images.problems:
            complain(problem)
    loaded, chosen = {name: load_encoder(name) for name in encoders}, list(map(int, re.findall("[0-9]+", mappers)))
    pairs = comparing.pairings({**loaded, **own}, methods, top_m, simplex, chosen)
    if one_object:
        with progress_bar("Counting objects") as progress:
            single = with_one_object(images, loaded[encoders[0]], simplex, progress)
        complain(single.problems[-1])
        images = plan.fit(single, skip_small)
    extras = Extras(names, ridge, refine)
    _report(comparing.compare(images, plan, pairs, study=as_json, stage=progress_bar, extras=extras), as_json, as_csv)


def _images(
    dataset: Dataset, name: str, part: str | None, per_class: int | None, plan: "Plan", skip_small: bool
) -> "Labelled":
    from fewshot.evaluation.plan import usable

    parts = parts_of(dataset, name)
    data, part = chosen_part(parts, part).first(per_class), part or default_part(parts)
    complain(f"Found {with_counts(data.labels, 6)}.")
    remark_on(dataset)
    try:
        data = plan.fit(data, skip_small)  # before any image is read, and again when bad ones and copies are out
        with progress_bar("Checking the images" if part == "all" else f"Checking the {part} images") as progress:
            data = usable(data, progress)
        data = plan.fit(data, skip_small)
    finally:
        for problem in data.problems:
            complain(problem)
    return data


def _own_features(backbones: list[str], files: list[Path]) -> "dict[str, OwnFeatures]":
    from torch import nn

    from fewshot.evaluation import own_features

    found = {}
    for address in backbones:
        module = find_object(address, call_if=lambda one: not isinstance(one, nn.Module))
        if not isinstance(module, nn.Module):
            raise InputError(f"{address} gives a {type(module).__name__}, and a backbone is a torch.nn.Module.")
        found[address] = own_features.of_module(module, address)
    for path in files:
        found[str(path)] = own_features.of_files(*own_features.read_arrays(path, "files"), str(path))
    return found


def _report(comparison: "Comparison", as_json: bool, as_csv: bool) -> None:
    from fewshot.evaluation import export
    from fewshot.evaluation.run import warnings_of
    from fewshot.storage.tables import aligned, write_csv

    drawn, plan = comparison.episodes, comparison.episodes.plan
    for warning in warnings_of(comparison.results):
        complain(warning)
    if as_json:
        print(comparison.to_json())
    elif as_csv:
        write_csv(sys.stdout, *export.summary_table(drawn, comparison.results))
    else:
        print(
            f"{plan.way}-way {plan.shot}-shot, {plan.queries} queries a class, {plan.episodes:,} episodes, "
            f"seed {plan.seed}; {len(drawn.targets):,} images in {len(drawn.classes):,} classes\n"
        )
        print(aligned(comparison.rows()))
