"""`fewshot classify`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fewshot.cli.console import Skipped, progress_bar, required_photos
from fewshot.cli.support import EncoderChoice, KeepChoice, MetricChoice, Support, TopMChoice, fitted

if TYPE_CHECKING:
    pass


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
    from fewshot.classifier.report import answer_row
    from fewshot.cli.objects import COLUMNS
    from fewshot.storage.tables import write_csv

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
