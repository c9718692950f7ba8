"""`fewshot classify`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fewshot.catalog import (
    DEFAULT_ENCODER,
    DEFAULT_KEEP,
    DEFAULT_METRIC,
    DEFAULT_TOP_M,
    ENCODERS,
    METRICS,
    check_metric,
)
from fewshot.cli.console import Skipped, progress_bar, required_photos
from fewshot.errors import InputError

if TYPE_CHECKING:
    from fewshot.classifier import Classifier

# None stands for the default, or for what a saved classifier has.
Support = Annotated[
    Path, typer.Argument(help="A folder or zip with a folder, or one image, per class; or a saved task or classifier.")
]
EncoderChoice = Annotated[
    str | None,
    typer.Option(help=f"{', '.join(ENCODERS)}, or a checkpoint's name or path.", show_default=DEFAULT_ENCODER),
]
MetricChoice = Annotated[str | None, typer.Option(help=f"{', '.join(METRICS)}.", show_default=DEFAULT_METRIC)]
KeepChoice = Annotated[
    float | None,
    typer.Option(min=0.5, max=1, help="The share of real members to call known.", show_default=str(DEFAULT_KEEP)),
]
TopMChoice = Annotated[
    int | None, typer.Option(min=1, help="How many terms top-m keeps.", show_default=str(DEFAULT_TOP_M))
]


def classify(
    support: Support,
    query: Annotated[list[Path], typer.Argument(help="Images, folders or zips to classify.")],
    encoder: EncoderChoice = None,
    metric: MetricChoice = None,
    refine: Annotated[bool | None, typer.Option(help="Let the queries learn from each other.")] = None,
    keep: KeepChoice = None,
    top_m: TopMChoice = None,
    paper: Annotated[bool, typer.Option("--paper", help="For simplex and crop-mean, the paper's settings.")] = False,
) -> None:
    """Classify images from examples, and print CSV. Ends with status 1 if a file was passed over."""
    from fewshot.report import COLUMNS, answer_row, write_csv

    skipped = Skipped()
    queries = required_photos(query, skipped)
    simplex = {"paper": True} if paper else None
    model = fitted(
        support, skipped, encoder=encoder, metric=metric, refine=refine, keep=keep, top_m=top_m, simplex=simplex
    )
    with progress_bar("Classifying") as progress:
        answers = skipped.sift(model.answers(queries, progress))
        write_csv(sys.stdout, COLUMNS, (answer_row(answer, model.example_names_) for answer in answers))
    skipped.exit()


def fitted(support: Path, skipped: Skipped, **options: Any) -> "Classifier":
    from fewshot.datasets import find_photos
    from fewshot.task_file import is_task_file

    settings = {name: value for name, value in options.items() if value is not None}
    check_metric(settings.get("metric", DEFAULT_METRIC))
    if not support.exists():
        raise InputError(f"{support}: no such file or folder.")

    from fewshot.classifier import Classifier

    if support.is_file() and (support.suffix.lower() != ".zip" or is_task_file(support)):
        return Classifier.load(support, **settings)
    found = find_photos([support])
    skipped.add(*found.problems)
    labels, model = found.labels(), Classifier(**settings)
    skipped.add(*map(_without_images, found.empty_classes()))
    with progress_bar("Examples") as progress:
        model.fit(found.photos, labels, progress, skipped.add)
    skipped.add(*map(_without_images, sorted(set(labels) - set(model.classes_.tolist()))))
    return model


def _without_images(label: str) -> str:
    return f"The class “{label}” has no usable image, so nothing can be classified as it."
