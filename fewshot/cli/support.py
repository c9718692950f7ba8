"""The options that several commands share, and the classifier that they describe."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fewshot.classifier.estimator import Classifier
from fewshot.cli.console import Skipped, progress_bar
from fewshot.encoders.registry import DEFAULT_ENCODER, ENCODERS
from fewshot.errors import InputError
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M, METRICS, check_metric
from fewshot.tasks.settings import DEFAULT_KEEP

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


def fitted(support: Path, skipped: Skipped, **options: Any) -> "Classifier":
    from fewshot.data.finding import find_photos
    from fewshot.tasks.file import is_task_file

    settings = {name: value for name, value in options.items() if value is not None}
    check_metric(settings.get("metric", DEFAULT_METRIC))
    if not support.exists():
        raise InputError(f"{support}: no such file or folder.")

    from fewshot.classifier.estimator import Classifier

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
