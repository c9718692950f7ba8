"""Clicks, boxes from a few boxed photos, and tags from names, each beside a rival. Times are with an empty cache."""

import json
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import average_precision_score, f1_score

from benchmarks.boxed import BoxedSet, average_precisions, box_f1, load_boxed
from benchmarks.common import arguments, header, row
from fewshot import Classifier, Finder, boxes_at, load_encoder
from fewshot.encoders.encoder import Encoder
from fewshot.outlines.boxes import overlaps
from fewshot.outlines.candidates import Candidates
from fewshot.outlines.names import THRESHOLD
from fewshot.outlines.sam import Prompter
from fewshot.photos.sources import Box

WORKS = ("clicks", "boxes", "tags")
PHOTOS_A_CLASS = 3
NOTHING = (0.0, 0.0, 0.0, 0.0)


def first_showing_all(examples: BoxedSet) -> list[int]:
    return [next(index for index, things in enumerate(examples.things) if len({one.label for one in things}) == 3)]


def three_a_class(examples: BoxedSet) -> list[int]:
    showing = [
        [i for i, things in enumerate(examples.things) if any(one.label == label for one in things)]
        for label in examples.classes
    ]
    return sorted({index for rows in showing for index in rows[:PHOTOS_A_CLASS]})


CASES: dict[str, tuple[str, Callable[[BoxedSet], object]]] = {
    "cells-5": ("cells", lambda _: slice(5)),
    "cells-1": ("cells", lambda _: slice(1)),
    "cells-1-all": ("cells", first_showing_all),
    "flaws-30": ("flaws", lambda _: slice(30)),
    "kangaroos": ("kangaroos", three_a_class),
    "cards": ("cards", three_a_class),
}


def clicks(encoder: Encoder, data: Path) -> None:
    """On the middle of each large object of `scenes`."""
    labelled, names = (json.loads((data / "scenes" / f"{name}.json").read_text()) for name in ("boxes", "names"))
    ious, seconds, missed = defaultdict(list), defaultdict(list), 0
    for file, boxes in labelled.items():
        start = time.perf_counter()
        (offered := Candidates(path := data / "scenes" / file)).prepare()
        seconds["reading a photo"].append(time.perf_counter() - start)
        for truth, name in zip(boxes, names[file], strict=True):
            point, start = ((truth[0] + truth[2]) / 2, (truth[1] + truth[3]) / 2), time.perf_counter()
            clicked = boxes_at(path, *point)
            seconds["a click"].append(time.perf_counter() - start)
            sams, named = Prompter(offered.photo).at([point]), offered.named(encoder, name)
            missed += not named
            given: dict[str, list[Box]] = {
                "a click: the first box": clicked[:1],
                "a click: the best of three": clicked,
                "SAM alone: its own choice": [sams.boxes[sams.quality.argmax()].tolist()],
                "SAM alone: the best of three": sams.boxes.tolist(),
                "six candidates": offered.best(),
                "a typed name, with 0 if not found": named[:1] or [NOTHING],
                "a typed name: the best of its boxes": named or [NOTHING],
            }
            for way, found in given.items():
                ious[way].append(float(overlaps(torch.tensor([truth]), torch.tensor(found)).max()))
            namesakes = [box for box, other in zip(boxes, names[file], strict=True) if other == name]
            if truth is namesakes[0]:
                closest = overlaps(torch.tensor(namesakes), torch.tensor(named[:1] or [NOTHING])).max()
                ious["a typed name: its first box, against any object of that name"].append(float(closest))
    header("`scenes`", "Mean IoU")
    for way, values in ious.items():
        row(way, f"{np.mean(values):.3f}")
    print(f"\nNot found by name: {missed}.", *(f"{what}: {np.median(all):.2f} s." for what, all in seconds.items()))


def boxes(encoder: Encoder, data: Path, cases: list[str], who: str) -> None:
    header("Case", "Photos", "Method", "AP50", "By class", "F1", "Fit, s", "A photo, s")
    for case in cases:
        name, rows = CASES[case]
        examples, test = load_boxed(data, name, "examples"), load_boxed(data, name, "test")
        examples = examples.take(rows(examples))
        for method in ("ours", "DETR") if who == "both" else (who,):
            start = time.perf_counter()
            if method == "ours":
                finder = Finder(encoder).fit(examples.photos, examples.things)
                fitted, method = time.perf_counter(), "ours, outlines" if finder.uses_outlines_ else "ours, windows"
                found = finder.find(test.photos, threshold=0)
            else:
                from benchmarks.detr import Detr

                rival, fitted = Detr(examples), time.perf_counter()
                found = list(map(rival.find, test.photos))
            each, precisions = (time.perf_counter() - fitted) / len(found), average_precisions(found, test.things)
            by_class = ", ".join(f"{label} {value:.0f}" for label, value in precisions.items())
            figures = (
                f"{np.mean(list(precisions.values())):.1f}",
                by_class,
                f"{box_f1(found, test.things, THRESHOLD):.2f}",
            )
            row(case, str(len(examples.photos)), method, *figures, f"{fitted - start:.1f}", f"{each:.2f}")


def tags(encoder: Encoder, data: Path) -> None:
    """Among all the names of `things`, and then three at a time, as a user would type them."""
    test = load_boxed(data, "things", "test")
    classes = sorted(test.classes)
    truth = np.array([[any(one.label == label for one in things) for label in classes] for things in test.things])

    def scores(labels: list[str]) -> np.ndarray:
        return Finder(encoder, descriptions={one: one for one in labels}).fit([], []).tag_scores(test.photos)

    def report(method: str, chances: np.ndarray, is_tagged: np.ndarray) -> None:
        precisions = [average_precision_score(*pair) for pair in zip(truth.T, chances.T, strict=True) if pair[0].any()]
        row(method, f"{100 * np.mean(precisions):.1f}", f"{f1_score(truth.ravel(), is_tagged.ravel()):.2f}")

    classifier, start = Classifier(encoder, descriptions={one: one for one in classes}).fit([], []), time.perf_counter()
    chances, seconds = scores(classes), time.perf_counter() - start
    header("`things`", "Mean AP", "F1")
    report("ours", chances, chances >= THRESHOLD)
    chances = np.hstack([scores(classes[start : start + 3]) for start in range(0, len(classes), 3)])
    report("ours, three names at a time", chances, chances >= THRESHOLD)
    chances = classifier.predict_proba(test.photos)
    report("the whole photo's softmax, and its one label", chances, chances == chances.max(1, keepdims=True))
    print(f"\nTagging a photo: {seconds / len(test.photos):.2f} s.")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--work", nargs="+", choices=WORKS, default=WORKS)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--who", choices=("both", "ours", "DETR"), default="both")
    parser.add_argument("--keep-cache", action="store_true", help="quicker a second time, but its times mean nothing")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        if not options.keep_cache:
            os.environ["FEWSHOT_HOME"] = home
        encoder = load_encoder()
        if "tags" in options.work:  # first, since `scenes` has the same photos
            tags(encoder, options.data)
        if "clicks" in options.work:
            clicks(encoder, options.data)
        if "boxes" in options.work:
            boxes(encoder, options.data, options.cases, options.who)


if __name__ == "__main__":
    main()
