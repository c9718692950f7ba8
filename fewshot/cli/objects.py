"""`fewshot objects`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from fewshot.cli.console import Skipped, progress_bar, query_photos
from fewshot.cli.support import CodePageChoice, EncoderChoice
from fewshot.encoders.registry import DEFAULT_ENCODER

COLUMNS = ("file", "objects", "object", "share", "x0", "y0", "x1", "y1")


def objects(
    images: Annotated[list[Path], typer.Argument(help="Images, folders or zips.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with each object's nearest crop too.")] = False,
    several: Annotated[bool, typer.Option("--several", help="Only the images that hold several objects.")] = False,
    encoder: EncoderChoice = None,
    code_page: CodePageChoice = None,
    paper: Annotated[bool, typer.Option("--paper", help="Use the paper's settings, with real crops.")] = False,
    crops: Annotated[int | None, typer.Option(help="How many random crops.")] = None,
    lam: Annotated[float | None, typer.Option(help="λ: how strongly vertices are drawn together.")] = None,
    threshold: Annotated[float | None, typer.Option(help="The fall in error that adds an object.")] = None,
    k: Annotated[int | None, typer.Option("-k", "--k", help="The number of objects, 1 to 3, by hand.")] = None,
    seed: int = 0,
) -> None:
    """Find the objects in images, and print a CSV row for each. Boxes are fractions of the image."""
    skipped = Skipped()
    photos = list(query_photos(images, skipped, code_page))

    from fewshot.encoders.loading import load_encoder
    from fewshot.errors import InputError
    from fewshot.progress import counted
    from fewshot.simplex.objects import stream_scenes
    from fewshot.simplex.settings import SimplexSettings
    from fewshot.storage.tables import write_csv

    loaded = load_encoder(encoder or DEFAULT_ENCODER)
    given = {"crops": crops, "lam": lam, "threshold": threshold, "k": k, "seed": seed}
    changes = {name: value for name, value in given.items() if value is not None}
    settings = SimplexSettings.for_encoder(loaded.card.tuning, paper, **changes).to_locate()
    with progress_bar("Finding objects") as progress:
        scenes = zip(photos, counted(stream_scenes(loaded, photos, settings), len(photos), progress), strict=True)
        results = skipped.sift(s if isinstance(s, InputError) else (photo.name, s.objects) for photo, s in scenes)
        records = (
            (name, [{"share": round(o.share, 4), "box": _rounded(o.box), "crop": _rounded(o.crop)} for o in found])
            for name, found in results
            if len(found) > several
        )
        if as_json:
            print(json.dumps([{"file": name, "objects": found} for name, found in records], ensure_ascii=False))
        else:
            rows = (
                (name, len(found), number, one["share"], *one["box"])  # type: ignore[misc]
                for name, found in records
                for number, one in enumerate(found, 1)
            )
            write_csv(sys.stdout, COLUMNS, rows)
    skipped.exit()


def _rounded(box: tuple[float, ...]) -> list[float]:
    return [round(edge, 4) for edge in box]
