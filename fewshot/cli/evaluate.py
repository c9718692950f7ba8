"""`fewshot evaluate`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fewshot.cli.console import complain, print_table, progress_bar
from fewshot.cli.support import ClassesChoice, CodePageChoice, remark_on
from fewshot.data.dataset import Dataset, open_dataset
from fewshot.data.names import with_counts
from fewshot.encoders.registry import DEFAULT_ENCODER, ENCODERS, checkpoint_path, named_family
from fewshot.errors import InputError, check_choice
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M, METRICS, PROTONET
from fewshot.simplex.settings import SimplexSettings
from fewshot.splits import parts_of

if TYPE_CHECKING:
    from fewshot.data.labelled import Labelled
    from fewshot.evaluation.plan import Plan
    from fewshot.evaluation.run import Episodes, Result

_SEVERAL = "Give it again to compare."


def evaluate(
    data: Annotated[Path, typer.Argument(help="A folder or zip of class folders or of splits, or a CSV or JSON list.")],
    way: Annotated[int, typer.Option(help="Classes in an episode.")] = 5,
    shot: Annotated[int, typer.Option(help="Examples of each class.")] = 1,
    queries: Annotated[int, typer.Option(help="Queries of each class.")] = 15,
    episodes: Annotated[int, typer.Option(help="How many episodes, up to 100,000.")] = 2_000,
    seed: Annotated[int, typer.Option(help="The same seed draws the same episodes.")] = 0,
    encoder: Annotated[
        list[str], typer.Option(help=f"{', '.join(ENCODERS)}, or a checkpoint's name or path. {_SEVERAL}")
    ] = [DEFAULT_ENCODER],  # noqa: B006
    metric: Annotated[list[str], typer.Option(help=f"{', '.join(METRICS)}, {PROTONET}. {_SEVERAL}")] = [DEFAULT_METRIC],  # noqa: B006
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
    encoders = list(dict.fromkeys(encoder))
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
    images = _images(open_dataset(data, classes, code_page), str(data), part, per_class, plan, skip_small)

    from fewshot.encoders.loading import load_encoder
    from fewshot.evaluation import export, run
    from fewshot.evaluation.variants import evaluated_method, with_one_object
    from fewshot.storage.tables import write_csv

    loaded, chosen = {name: load_encoder(name) for name in encoders}, list(map(int, re.findall("[0-9]+", mappers)))
    methods = [
        (name, evaluated_method(one, each, top_m, simplex, chosen)) for name, one in loaded.items() for each in metrics
    ]
    if one_object:
        with progress_bar("Counting objects") as progress:
            single = with_one_object(images, loaded[encoders[0]], simplex, progress)
        complain(f"{len(single.photos):,} of {len(images.photos):,} images have one object.")
        images = plan.fit(single, skip_small)
    drawn = run.Episodes(images, plan)
    results = run.evaluate(drawn, methods, study=as_json, stage=progress_bar, extras=Extras(names, ridge, refine))
    for warning in dict.fromkeys(filter(None, (result.warning() for result in results))):
        complain(warning)
    if as_json:
        print(export.to_json(drawn, results))
    elif as_csv:
        write_csv(sys.stdout, *export.summary_table(drawn, results))
    else:
        _print_results(drawn, results)


def _images(
    dataset: Dataset, name: str, part: str | None, per_class: int | None, plan: "Plan", skip_small: bool
) -> "Labelled":
    from fewshot.evaluation.plan import usable
    from fewshot.splits import default_part

    parts = parts_of(dataset, name)
    if (part := part or default_part(parts)) not in parts:
        raise InputError(f"The data has no part {part!r}. Choose from: {', '.join(parts)}.")
    data = parts[part].first(per_class)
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


def _print_results(drawn: "Episodes", results: "list[Result]") -> None:
    plan = drawn.plan
    print(
        f"{plan.way}-way {plan.shot}-shot, {plan.queries} queries a class, {plan.episodes:,} episodes, "
        f"seed {plan.seed}; {len(drawn.targets):,} images in {len(drawn.classes):,} classes\n"
    )
    rows = [
        ("Encoder, metric", "Accuracy, % (95% interval)", "As in the papers", "Paired difference" * (len(results) > 1))
    ]
    for one in results:
        difference = "" if one is results[0] else one.overall(results[0]).percent("+")
        rows.append((one.name, one.overall().percent(), one.accuracy.percent(), difference))
    print_table(rows)
