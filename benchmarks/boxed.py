"""Data sets with boxes, and average precision on them."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewshot.data.coco import read_coco
from fewshot.finder.things import Thing, box_tensor
from fewshot.outlines.boxes import overlaps
from fewshot.photos.sources import Photo

MATCH = 0.5  # the IoU from which a box is right


class BoxedSet(NamedTuple):
    photos: list[Photo]
    things: list[list[Thing]]
    classes: list[str]

    def take(self, rows: Any) -> "BoxedSet":
        rows = np.arange(len(self.photos))[rows]
        return BoxedSet([self.photos[row] for row in rows], [self.things[row] for row in rows], self.classes)


def load_boxed(data: Path, name: str, part: str) -> BoxedSet:
    read = read_coco(data / name / part / "annotations.json")
    return BoxedSet(read.photos, [[Thing(*pair) for pair in pairs] for pairs in read.boxes], read.classes)


def hits(found: list[Thing], truth: list[Thing]) -> list[tuple[Thing, bool]]:
    """Each found thing, the best first, and whether it is the first to match a true one of its class."""
    found = sorted(found, key=lambda one: -(one.score or 0))
    ious, results = overlaps(box_tensor(found), box_tensor(truth)).numpy(), []
    is_free = np.ones(len(truth), bool)
    for one, row in zip(found, ious, strict=True):
        row = row * is_free * np.array([other.label == one.label for other in truth])
        if is_hit := bool(len(row) and row.max() >= MATCH):
            is_free[row.argmax()] = False
        results.append((one, is_hit))
    return results


def average_precisions(found: list[list[Thing]], truth: list[list[Thing]]) -> dict[str, float]:
    """AP50 in per cent, for each class that has a true thing: the area under the envelope of precision by recall."""
    matched = [pair for pairs in map(hits, found, truth) for pair in pairs]
    matched.sort(key=lambda pair: -(pair[0].score or 0))
    labels, results = [one.label for things in truth for one in things], {}
    for label in sorted(set(labels)):
        right = np.array([is_hit for one, is_hit in matched if one.label == label], bool)
        precision = right.cumsum() / np.arange(1, len(right) + 1)
        results[label] = 100 * float(np.maximum.accumulate(precision[::-1])[::-1] @ right) / labels.count(label)
    return results


def box_f1(found: list[list[Thing]], truth: list[list[Thing]], threshold: float) -> float:
    kept = [[one for one in things if (one.score or 0) >= threshold] for things in found]
    right = sum(is_hit for pairs in map(hits, kept, truth) for _, is_hit in pairs)
    return 2 * right / (sum(map(len, kept)) + sum(map(len, truth)))
