"""`fewshot classify`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fewshot.catalog import DEFAULT_ENCODER, DEFAULT_METRIC, DEFAULT_TOP_M, check_metric
from fewshot.cli.console import EncoderOption, MetricOption, Skipped, progress_bar
from fewshot.errors import InputError

if TYPE_CHECKING:
    from fewshot.classifier import Classifier


def classify(
    support: Annotated[Path, typer.Argument(help="A folder or zip with a folder, or one image, per class.")],
    query: Annotated[list[Path], typer.Argument(help="Images, folders or zips to classify.")],
    encoder: EncoderOption = DEFAULT_ENCODER,
    metric: MetricOption = DEFAULT_METRIC,
    top_m: Annotated[int, typer.Option(min=1, help="How many terms top-m keeps.")] = DEFAULT_TOP_M,
) -> None:
    """Classify images from examples, and print CSV. Ends with status 1 if a file was passed over."""
    from fewshot.datasets import find_photos
    from fewshot.report import COLUMNS, answer_row, write_csv

    check_metric(metric)
    skipped = Skipped()
    queries = find_photos(query)
    skipped.add(*queries.problems)
    if not queries.photos:
        raise InputError("There are no images to classify.")

    from fewshot.classifier import Classifier

    model = _fit(Classifier(encoder, metric, top_m=top_m), support, skipped)
    with progress_bar("Classifying") as progress:
        answers = skipped.sift(model.answers(queries.photos, progress))
        write_csv(sys.stdout, COLUMNS, (answer_row(answer, model.example_names_) for answer in answers))
    skipped.exit()


def _fit(model: "Classifier", support: Path, skipped: Skipped) -> "Classifier":
    from fewshot.datasets import find_photos
    from fewshot.images import problems

    found = find_photos([support])
    skipped.add(*found.problems)
    labels = found.labels()
    faults = list(problems(found.photos))
    skipped.add(*filter(None, faults))
    good = [index for index, fault in enumerate(faults) if fault is None]
    for label in sorted({*found.empty_classes(), *labels} - {labels[index] for index in good}):
        skipped.add(f"The class “{label}” has no usable image, so nothing can be classified as it.")
    with progress_bar("Examples") as progress:
        return model.fit([found.photos[index] for index in good], [labels[index] for index in good], progress)
