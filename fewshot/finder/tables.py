"""What was found in some photos, as one file of text: boxes, counts, tags or COCO's JSON."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TextIO

from fewshot.finder.things import Thing
from fewshot.storage.tables import write_csv

BOX_COLUMNS = ("file", "label", "score", "x0", "y0", "x1", "y1", "labelled_by")


class Finding(NamedTuple):
    """The things in one photo."""

    file: str
    size: tuple[int, int]  # the upright photo's width and height, in pixels
    things: list[Thing]

    def to_record(self) -> dict[str, Any]:
        return self._asdict()

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Finding":
        things = [Thing(label, tuple(box), score) for label, box, score in record["things"]]
        return cls(record["file"], tuple(record["size"]), things)


def labelled_by(thing: Thing) -> str:
    return "person" if thing.score is None else "model"


def write_boxes(file: TextIO, classes: Sequence[Any], findings: Iterable[Finding]) -> None:
    """A row for each thing, so a photo with none has no row."""
    rows = ((name, one.label, one.score, *one.box, labelled_by(one)) for name, _, things in findings for one in things)
    write_csv(file, BOX_COLUMNS, rows)


def write_counts(file: TextIO, classes: Sequence[Any], findings: Iterable[Finding]) -> None:
    """A row for each photo, and a column for each class."""

    def row(finding: Finding) -> list[object]:
        counts = Counter(thing.label for thing in finding.things)
        return [finding.file, *(counts[label] for label in classes), len(finding.things)]

    write_csv(file, ["file", *_columns(classes), "total"], map(row, findings))


def write_tags(file: TextIO, classes: Sequence[Any], findings: Iterable[Finding]) -> None:
    """A row for each photo: its tags, and then the chance of each, which is 1 where a person boxed the class."""

    def row(finding: Finding) -> list[object]:
        best: dict[Any, float] = {}
        for thing in finding.things:
            best[thing.label] = max(best.get(thing.label, 0.0), 1.0 if thing.score is None else thing.score)
        return [finding.file, "; ".join(str(label) for label in classes if label in best), *map(best.get, classes)]

    write_csv(file, ["file", "tags", *_columns(classes)], map(row, findings))


def write_coco(file: TextIO, classes: Sequence[Any], findings: Iterable[Finding]) -> None:
    """Boxes are in pixels of the upright photo. The model's have a `score`."""
    numbers = {label: number for number, label in enumerate(classes, 1)}
    images, annotations = [], list[dict[str, Any]]()
    for image_id, (name, (width, height), things) in enumerate(findings, 1):
        images.append({"id": image_id, "file_name": name, "width": width, "height": height})
        for thing in things:
            x0, y0, x1, y1 = thing.box
            box = [round(value, 2) for value in (x0 * width, y0 * height, (x1 - x0) * width, (y1 - y0) * height)]
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": numbers[thing.label]}
            shape = {"bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0}
            score = {} if thing.score is None else {"score": thing.score}
            annotations.append(ids | shape | score | {"labelled_by": labelled_by(thing)})
    categories = [{"id": number, "name": str(label)} for label, number in numbers.items()]
    json.dump({"info": {}, "images": images, "annotations": annotations, "categories": categories}, file)
    file.write("\n")


def _columns(classes: Sequence[Any]) -> list[str]:
    return [f"{label} (class)" if label in ("file", "tags", "total") else str(label) for label in classes]


Writer = Callable[[TextIO, Sequence[Any], Iterable[Finding]], None]
WRITERS: dict[str, Writer] = {"boxes": write_boxes, "counts": write_counts, "tags": write_tags, "coco": write_coco}
