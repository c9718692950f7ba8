"""`fewshot export`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from fewshot.cli.console import Skipped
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
from fewshot.storage.files import write_whole


def export(
    support: Support,
    out: Annotated[Path, typer.Argument(help="The file to write: ONNX if it ends in .onnx, else a saved classifier.")],
    encoder: EncoderChoice = None,
    metric: MetricChoice = None,
    keep: KeepChoice = None,
    top_m: TopMChoice = None,
    names: NamesChoice = None,
    learning: LearningChoice = None,
    good: GoodChoice = None,
    catch: CatchChoice = None,
    keep_good: KeepGoodChoice = None,
    classes: ClassesChoice = None,
    code_page: CodePageChoice = None,
    force: Annotated[bool, typer.Option("--force", help="Replace OUT if it exists.")] = False,
) -> None:
    """Save a classifier as one file, for `fewshot classify` or for ONNX Runtime."""
    if os.path.lexists(out) and not force:
        raise InputError(f"{out} exists. Choose another name, or pass --force to replace it.")
    skipped = Skipped()
    model = fitted(
        support,
        skipped,
        classes,
        code_page,
        encoder=encoder,
        metric=metric,
        keep=keep,
        top_m=top_m,
        use_names=names,
        learning=learning,
        good=good,
        catch=catch,
        keep_good=keep_good,
    )
    if out.suffix.lower() == ".onnx":
        from fewshot.classifier.onnx_export import to_onnx

        write_whole(out, to_onnx(model))
    else:
        model.save(out)
    skipped.exit()
