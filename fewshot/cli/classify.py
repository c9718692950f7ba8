"""`fewshot classify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fewshot.batch.places import check_outside, own_files
from fewshot.cli.console import Skipped, complain, progress_bar, query_photos
from fewshot.cli.support import (
    CatchChoice,
    ClassesChoice,
    CodePageChoice,
    EncoderChoice,
    GoodChoice,
    KeepChoice,
    KeepGoodChoice,
    LearningChoice,
    MetricChoice,
    NamesChoice,
    Support,
    TopMChoice,
    fitted,
)
from fewshot.errors import InputError

_MAPS = "With a good class: also write a picture of where each photo differs from it, into this folder."
_OUT = "Write to this file, as Parquet if it ends in .parquet and else as CSV."


def classify(
    support: Support,
    query: Annotated[list[Path], typer.Argument(help="Images, folders or zips to classify.", readable=False)],
    encoder: EncoderChoice = None,
    metric: MetricChoice = None,
    refine: Annotated[bool | None, typer.Option(help="Let the queries learn from each other.")] = None,
    keep: KeepChoice = None,
    top_m: TopMChoice = None,
    names: NamesChoice = None,
    learning: LearningChoice = None,
    good: GoodChoice = None,
    catch: CatchChoice = None,
    keep_good: KeepGoodChoice = None,
    paper: Annotated[bool, typer.Option("--paper", help="For simplex and crop-mean, the paper's settings.")] = False,
    classes: ClassesChoice = None,
    code_page: CodePageChoice = None,
    out: Annotated[Path | None, typer.Option(help=_OUT)] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Do only the photos that --out lacks.")] = False,
    into: Annotated[Path | None, typer.Option(help="Also copy each photo into a folder for its class, here.")] = None,
    maps: Annotated[Path | None, typer.Option(help=_MAPS)] = None,
    ray: Annotated[str | None, typer.Option(help="Run on Ray: local, or a cluster's address.")] = None,
) -> None:
    """Classify images from examples or names, and print CSV. Ends with status 1 if a file was passed over."""
    if resume and not out:
        raise InputError("--resume needs --out, the file to go on with.")
    for folder in filter(None, (into, maps)):
        check_outside(folder, [support, *query])
    skipped = Skipped()
    photos = query_photos(query, skipped, code_page, leave_out=own_files(out) if out else ())
    options: dict[str, Any] = {"encoder": encoder, "metric": metric, "refine": refine, "keep": keep, "top_m": top_m}
    options |= {"use_names": names, "learning": learning, "simplex": {"paper": True} if paper else None}
    model = fitted(support, skipped, classes, code_page, good=good, catch=catch, keep_good=keep_good, **options)
    if model.refine and (resume or ray):
        raise InputError("With refine every answer depends on all the photos. Pass --no-refine with --resume or --ray.")
    if maps and not model.has_fault_maps_:
        raise InputError("--maps needs a good class with three examples or more (--good), and a DINOv2 encoder.")

    from fewshot.batch.run import classify_all

    with progress_bar("Classifying") as progress:
        classify_all(
            model, photos, skipped.add, progress, out=out, resume=resume, into=into, maps=maps, ray=ray, remark=complain
        )
    skipped.exit()
