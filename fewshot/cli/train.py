"""`fewshot train`."""

from pathlib import Path
from typing import Annotated

import typer

from fewshot.cli.console import complain
from fewshot.cli.jobs import watch
from fewshot.cli.support import ClassesChoice, CodePageChoice, remark_on
from fewshot.data.dataset import open_dataset
from fewshot.data.names import with_counts
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.errors import InputError
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M, SET_METRICS
from fewshot.splits import parts_of
from fewshot.training.recipes import RECIPES
from fewshot.training.settings import ARCHITECTURES, RunSettings, listed_path, parse_layout, under_torchrun

_ENCODER = f"A shipped encoder or a checkpoint to go on from, or an architecture: {', '.join(ARCHITECTURES)}."
_RECIPE = f"{', '.join(RECIPES)}. By default adapt for a pretrained encoder, tuned for an architecture, else finetune."


def train(
    data: Annotated[Path, typer.Argument(help="Holds train/ and val/, or class folders to split. May be a zip.")],
    encoder: Annotated[str, typer.Option(help=_ENCODER)] = DEFAULT_ENCODER,
    out: Annotated[Path | None, typer.Option(help="The checkpoint file to write.")] = None,
    name: Annotated[str | None, typer.Option(help="Instead of --out: add it to the encoders under this name.")] = None,
    recipe: Annotated[str, typer.Option(help=_RECIPE, show_default=False)] = "",
    device: Annotated[str, typer.Option(help="cpu, mps, cuda:0, or several: cuda:0,cuda:1.", show_default=False)] = "",
    layout: Annotated[str | None, typer.Option(help="Mappers after each block, such as 1-2-3-4.")] = None,
    metric: Annotated[str, typer.Option(help=f"{', '.join(SET_METRICS)}.")] = DEFAULT_METRIC,
    top_m: Annotated[int, typer.Option(help="How many terms top-m keeps.")] = DEFAULT_TOP_M,
    epochs: Annotated[int | None, typer.Option(help="Of stage one, from scratch. 0 skips it.")] = None,
    steps: Annotated[int | None, typer.Option(help="Of training in episodes. 0 skips it.")] = None,
    batch: Annotated[int | None, typer.Option(help="Images a step.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="Of the first stage; others keep their ratio.")] = None,
    per_class: Annotated[int | None, typer.Option(help="Train on at most this many images of a class.")] = None,
    memory: Annotated[
        float, typer.Option(help="GB that steer and separate may fill with images.")
    ] = RunSettings.memory,
    flip: Annotated[bool, typer.Option(help="Mirror images at random. Turn off for writing.")] = True,
    seed: int = 0,
    precision: Annotated[str | None, typer.Option(help="bf16 or fp32. By default the quicker.")] = None,
    compile: Annotated[bool, typer.Option(help="Use torch.compile on CUDA.")] = True,
    classes: ClassesChoice = None,
    code_page: CodePageChoice = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file --out if it exists.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's id and leave it running.")] = False,
) -> None:
    """Train an encoder, as a job. Ctrl-C stops it, and `fewshot jobs resume` goes on. Also runs under torchrun."""
    if (out is None) == (name is None):
        raise InputError("Say where the result goes, with either --out FILE or --name NAME.")
    settings = RunSettings(
        data=str(data),
        out=str(out or listed_path(str(name))),
        encoder=encoder,
        recipe=recipe,
        devices=tuple(device.replace(",", " ").split()),
        layout=None if layout is None else parse_layout(layout),
        metric=metric,
        top_m=top_m,
        epochs=epochs,
        steps=steps,
        batch=batch,
        learning_rate=learning_rate,
        per_class=per_class,
        memory=memory,
        flip=flip,
        seed=seed,
        precision=precision,
        compile=compile,
        classes=classes,
        code_page=code_page,
        replaces=force,
    )
    if under_torchrun():
        from fewshot.training.run import train_in_place

        train_in_place(settings)
        return

    from fewshot.jobs import control

    dataset = open_dataset(data, classes, code_page)
    parts = parts_of(dataset, str(data))
    for part, labelled in parts.items():
        complain(f"Found {with_counts(labelled.labels, 6)}{f' in {part}' * (len(parts) > 1)}.")
    remark_on(dataset)
    job = control.start(settings, parts)
    if detach:
        print(job.id)
    else:
        watch(job, owned=True)
