"""`fewshot find`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fewshot.batch.places import check_output, check_outside, own_files
from fewshot.cli.console import Skipped, complain, progress_bar, query_photos
from fewshot.cli.support import CodePageChoice, EncoderChoice, is_saved
from fewshot.data.coco import coco_file_in, read_coco
from fewshot.data.name_lists import read_names
from fewshot.data.names import near_twins, printable, some
from fewshot.errors import InputError, check_choice
from fewshot.photos.thumbnails import problems
from fewshot.tasks.task import Task

if TYPE_CHECKING:
    from fewshot.finder.finder import Finder

FORMATS = ("boxes", "counts", "tags", "coco")

_SUPPORT = "A folder of photos with a COCO .json file, that file, a text file of names, or a saved task or finder."
_FORMAT = "boxes: a row for each thing. counts or tags: a row for each photo. coco: JSON."
_OUTLINES = "Find boxed classes among SAM's outlines, which is slower and suits large things, or by sliding windows."

ThresholdChoice = Annotated[
    float | None, typer.Option(min=0, max=1, help="The chance from which a thing counts.", show_default="0.4")
]


def find(
    support: Annotated[Path, typer.Argument(help=_SUPPORT, readable=False)],
    query: Annotated[list[Path] | None, typer.Argument(help="Images, folders or zips.", readable=False)] = None,
    table: Annotated[str | None, typer.Option("--format", help=_FORMAT, show_default="boxes")] = None,
    threshold: ThresholdChoice = None,
    outlines: Annotated[bool | None, typer.Option(help=_OUTLINES, show_default="as the boxes suit")] = None,
    encoder: EncoderChoice = None,
    code_page: CodePageChoice = None,
    out: Annotated[Path | None, typer.Option(help="Write to this file. One that ends in .json is COCO's.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Do only the photos that --out lacks.")] = False,
    yolo: Annotated[Path | None, typer.Option(help="Also write a YOLO data set into this folder.")] = None,
    crops: Annotated[Path | None, typer.Option(help="Also cut each thing out, into a folder for its class.")] = None,
    drawn: Annotated[Path | None, typer.Option(help="Also write each photo with its boxes drawn on, here.")] = None,
    save: Annotated[Path | None, typer.Option(help="Save the finder to this file, to give as SUPPORT later.")] = None,
    ray: Annotated[str | None, typer.Option(help="Run on Ray: local, or a cluster's address.")] = None,
) -> None:
    """Find, tag and count the things in images, and print CSV. Ends with status 1 if a file was passed over."""
    suffix = out.suffix.lower() if out else ""
    table = table or ("coco" if suffix == ".json" else "boxes")
    check_choice("format", table, FORMATS)
    if suffix == ".parquet" or suffix == (".csv" if table == "coco" else ".json"):
        raise InputError(f"The format {table} is {'JSON' if table == 'coco' else 'CSV'}, so {out} can't hold it.")
    if not query and not save:
        raise InputError("Give the photos to look in, or --save to keep the finder for later.")
    if resume and not out:
        raise InputError("--resume needs --out, the file to go on with.")
    if out:
        check_output(out, resume)
    if save and save.exists() and not resume:
        raise InputError(f"{save} exists. Choose another name.")
    folders = {name: path for name, path in (("yolo", yolo), ("crops", crops), ("drawn", drawn)) if path}
    for folder in folders.values():
        _check_folder(folder, [support, *(query or ())], resume)
    skipped = Skipped()
    photos = query and query_photos(query, skipped, code_page, leave_out=own_files(out) if out else ())
    finder = fitted_finder(support, skipped, encoder=encoder, threshold=threshold, outlines=outlines)
    if save and not save.exists():
        finder.save(save)
    if photos:
        from fewshot.batch.finding import FindingRun

        with progress_bar("Finding") as progress:
            run = FindingRun(finder, table, folders, skipped.add, progress, ray)
            if out:
                run.to_file(photos, out, resume)
            else:
                run.to_stdout(photos)
    skipped.exit()


def fitted_finder(support: Path, skipped: Skipped, **options: Any) -> "Finder":
    """The finder that SUPPORT and the options describe. It says on stderr how each class is found."""
    settings = {name: value for name, value in options.items() if value is not None}
    is_stored, suffix = is_saved(support), support.suffix.lower()
    if not (is_stored or support.is_dir() or suffix in (".json", ".txt")):
        raise InputError(f"{printable(str(support))}: this is not {_SUPPORT[0].lower()}{_SUPPORT[1:]}")
    boxed = None
    if support.is_dir() or (suffix == ".json" and not is_stored):
        boxed = read_coco(coco_file_in(support) if support.is_dir() else support)

    from fewshot.finder.finder import Finder
    from fewshot.finder.learning import check_photo_count, no_box_message
    from fewshot.finder.things import boxed_photo

    with progress_bar("Learning") as progress:
        if is_stored:
            finder = Finder.load(support, progress, **settings)
        elif boxed:
            skipped.add(*boxed.problems)
            check_photo_count(len(boxed.photos))
            sound = []
            for photo, pairs, fault in zip(boxed.photos, boxed.boxes, problems(boxed.photos), strict=True):
                try:
                    if fault:
                        raise fault
                    sound.append(boxed_photo(photo, pairs))
                except InputError as error:
                    skipped.add(error)
            finder = Finder(**settings).fit([one.photo for one in sound], [one.things for one in sound], progress)
        else:
            Task("").check_room(labels=(names := read_names(support)))
            finder = Finder(descriptions=names, **settings).fit([], [])
            for hint in near_twins(names):
                complain(hint)
    for how, labels in (("boxes", finder.boxed_), ("names", finder.named_)):
        if labels:
            complain(f"Finding by their {how}: {some(map(str, labels))}.")
    if boxed and (unboxed := [label for label in boxed.classes if label not in finder.boxed_]):
        complain(f"Not looked for, since no photo has a box of them: {some(unboxed)}.")
    for label in finder.unfindable_:
        complain(no_box_message(label))
    return finder


def _check_folder(folder: Path, read: list[Path], resume: bool) -> None:
    check_outside(folder, read)
    if not resume and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another, or pass --resume with --out to go on.")
