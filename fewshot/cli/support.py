"""The options that several commands share, and the classifier that they describe."""

import re
import stat
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fewshot.cli.console import Skipped, complain, progress_bar
from fewshot.data.dataset import Dataset, no_usable_image, open_dataset
from fewshot.data.finding import path_fault
from fewshot.data.labels import READINGS
from fewshot.data.lists import SUFFIXES
from fewshot.data.name_lists import read_names
from fewshot.data.names import NONE_OF_THESE, UNSORTED, near_twins, photo_count, printable, some, with_counts
from fewshot.data.zips import CODE_PAGES
from fewshot.encoders.registry import DEFAULT_ENCODER, ENCODERS
from fewshot.errors import InputError
from fewshot.finder import SUFFIX as FINDER_SUFFIX
from fewshot.matching.names import DEFAULT_METRIC, DEFAULT_TOP_M, METRICS
from fewshot.storage.records import starts_packed
from fewshot.tasks.examples import FEWEST_GOOD
from fewshot.tasks.settings import DEFAULT_KEEP, DEFAULT_LEARNING, LEARNINGS, MOST_AIM, TaskSettings
from fewshot.tasks.task import Task

if TYPE_CHECKING:
    from fewshot.classifier.model import Model

# None stands for the default, or for what a saved classifier has.
_SUPPORT = (
    "A folder or zip of examples, a CSV or JSON list of them, a text file of names, or a saved task or classifier."
)
Support = Annotated[Path, typer.Argument(help=_SUPPORT, readable=False)]
EncoderChoice = Annotated[
    str | None,
    typer.Option(
        help=f"{', '.join(ENCODERS)}, timm/NAME, or a checkpoint's name or path.", show_default=DEFAULT_ENCODER
    ),
]
MetricChoice = Annotated[str | None, typer.Option(help=f"{', '.join(METRICS)}.", show_default=DEFAULT_METRIC)]
KeepChoice = Annotated[
    float | None,
    typer.Option(min=0.5, max=1, help="The share of real members to call known.", show_default=str(DEFAULT_KEEP)),
]
TopMChoice = Annotated[
    int | None, typer.Option(min=1, help="How many terms top-m keeps.", show_default=str(DEFAULT_TOP_M))
]


NamesChoice = Annotated[bool | None, typer.Option(help="Let class names count, as far as the examples bear them out.")]
GoodChoice = Annotated[
    str | None,
    typer.Option(help="The class that the others are faults of, or '' for none.", show_default="found by itself"),
]
CatchChoice = Annotated[
    float | None, typer.Option(min=0.5, max=MOST_AIM, help="With a good class: the share of faulty photos to catch.")
]
KeepGoodChoice = Annotated[
    float | None, typer.Option(min=0.5, max=MOST_AIM, help="Or the share of good photos to keep.")
]
LearningChoice = Annotated[str | None, typer.Option(help=f"{', '.join(LEARNINGS)}.", show_default=DEFAULT_LEARNING)]
ClassesChoice = Annotated[
    str | None, typer.Option(help=f"How folders and file names give classes: {', '.join(READINGS)}.")
]
CodePageChoice = Annotated[str | None, typer.Option(help="Of the names in a zip from Windows, such as cp932.")]


def fitted(
    support: Path, skipped: Skipped, classes: str | None = None, code_page: str | None = None, **options: Any
) -> "Model":
    """The classifier that SUPPORT and the options describe. It says on stderr which classes it found."""
    settings = {name: value for name, value in options.items() if value is not None}
    TaskSettings(**settings)
    kind = _kind_of(support)
    dataset = open_dataset(support, classes, code_page) if kind == "examples" else None

    from fewshot.classifier.model import Model

    if dataset:
        examples = dataset.examples()
        skipped.add(*examples.problems)
        with progress_bar("Examples") as progress:
            model = Model(**settings).fit(
                examples.photos, examples.labels, progress, skipped.add, strangers=dataset.strangers
            )
        skipped.add(*map(no_usable_image, sorted(set(examples.labels) - set(model.classes_.tolist()))))
    elif kind == "names":
        Task("").check_room(labels=(names := read_names(support)))
        model = Model(descriptions=names, **settings).fit([], [])
        for hint in near_twins(names):
            complain(hint)
    else:
        with progress_bar("Opening") as progress:
            model = Model.load(support, progress, **settings)
    _describe(model)
    if dataset:
        _describe_the_rest(dataset)
        remark_on(dataset)
    return model


def remark_on(dataset: Dataset) -> None:
    """Say what else the user may have meant, and how to ask for it."""
    for reading, labels in dataset.others.items():
        complain(f"For {READINGS[reading]} ({with_counts(labels, 4)}), pass --classes {reading}.")
    for hint in dataset.hints():
        complain(hint)
    if dataset.misspelled:
        complain(f"Pass --code-page with one of: {', '.join(f'{key} ({name})' for key, name in CODE_PAGES.items())}.")


def _describe(model: "Model") -> None:
    labels, named = model.classes_[model.targets_.numpy()].tolist(), model.names_used_
    complain(f"Found {with_counts(map(str, labels))}." if labels else f"Found {len(named):,} names: {some(named)}.")
    if labels and (bare := [str(label) for label in model.classes_.tolist() if label not in labels]):
        complain(f"With only a name: {some(bare)}.")
    if labels and named:
        complain(
            f"The names of {len(named):,} of the {len(model.classes_):,} classes count too, unless you pass --no-names."
        )
    if len(model.classes_) > 1 and not model.calibrated_:
        complain("This encoder's confidence is not calibrated, so it is left empty, and no photo is refused.")
    if model.good_ is not None:
        _describe_inspection(model)


def _describe_inspection(model: "Model") -> None:
    if not model.gives_verdicts_:
        complain(f"A single class needs {FEWEST_GOOD} different examples. With fewer, no photo passes or fails.")
        return
    if len(model.classes_) == 1:
        complain("With a single class, each photo is checked against it: see the columns known and score.")
    else:
        complain(f"“{model.good_}” is the good class, and score says how like it a photo is. --good changes that.")
    complain(f"Judging each example by the others, it {model.trade(catch=model.catch, keep_good=model.keep_good)}.")


def _describe_the_rest(dataset: Dataset) -> None:
    """Say what became of the photos that are no examples."""
    if dataset.strangers:
        complain(f"Found {photo_count(len(dataset.strangers))} of no class, to teach what “{NONE_OF_THESE}” is.")
    if dataset.unlabelled:
        complain(f"Left out, as “{UNSORTED}”: {photo_count(len(dataset.unlabelled))}.")
    if kept_back := len(dataset.kept_back().photos) + len(dataset.kept_back_strangers):
        complain(
            f"The test part, of {photo_count(kept_back)}, is kept back from the examples, so that it can test them."
        )


def is_saved(support: Path) -> bool:
    """Whether it is a file of ours, by its first bytes, so that nothing large is read to find out."""
    from fewshot.tasks.file import is_task_file

    try:
        if stat.S_ISDIR(support.stat().st_mode):
            return False
        with support.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise InputError(path_fault(support, error)) from error
    return is_task_file(support) or starts_packed(start)


def _kind_of(support: Path) -> Literal["examples", "names", "saved"]:
    if support.suffix == FINDER_SUFFIX:
        raise InputError(f"{printable(str(support))} is a finder, and no classifier. Give it to `fewshot find`.")
    if is_saved(support):
        return "saved"
    if support.is_dir():
        return "examples"
    if support.suffix.lower() in (".zip", ".txt", *SUFFIXES):
        return "names" if support.suffix.lower() == ".txt" else "examples"
    is_archive = re.search(r"\.(tar|t?gz|bz2|xz|zst|7z|rar)$", support.name, re.IGNORECASE)
    advice = "Unpack it, or pack it as a zip." if is_archive else "Put the example photos in a folder, and give that."
    raise InputError(f"{printable(str(support))}: this is not {_SUPPORT[0].lower()}{_SUPPORT[1:]} {advice}")
