"""Where a photo's things are, before the classifier names them.

Many small things, and things with no clear edge, are found by the sliding-window `Detector`. From so few photos that
can't learn the extent of a large thing, which SAM knows already. So other things are found as SAM's outlines under a
heat map of their class, which comes from the boxes, from the class's name, or from both.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.errors import DownloadError
from fewshot.finder.detector import Detector
from fewshot.finder.views import Views
from fewshot.outlines.boxes import overlaps, without_repeats
from fewshot.outlines.candidates import RESOLUTION, Candidates
from fewshot.outlines.heat import ClassMaps
from fewshot.outlines.names import Sighting
from fewshot.outlines.patches import grid_of
from fewshot.outlines.sam import download_sam
from fewshot.photos.sources import Photo
from fewshot.progress import Progress, counted

_FEW_THINGS, _SMALLEST_SIDE = 8, 0.06  # outlines suit up to so many things in the median photo, of this median side
_TRIED_PHOTOS, _WELL_OUTLINED = 3, 0.7  # and only if in so many photos SAM's best outlines reach this mean IoU

_EVEN_HEAT, _HEAT_SLOPE = 0.55, 12.0  # the mean heat at which an outline is as likely of a class as not; the log-odds
_SUREST_MAP = 3.0  # in log-odds: a class map from a few photos never overrules a name outright
_FAINT, _ALWAYS_TRIED = 0.02, 5  # whatever the threshold, a class with a lower chance is tried only if among the best
_MOST_OF_A_CLASS = 20
_SAME_BOX = 0.7  # the IoU from which boxes of different classes are one thing


class Located(NamedTuple):
    boxes: Tensor  # [things, 4]
    chances: Tensor  # [things, classes]: that the box is right, and of that class


class Locator(NamedTuple):
    """Classes are counted among all of the finder's. `boxed` are those of the detector, or else of the class maps."""

    classes: int
    boxed: list[int]
    named: list[int]  # the classes that a `Sighting` has, in its order
    detector: Detector | None = None
    maps: ClassMaps | None = None

    def locate(self, photo: Photo, grid: Tensor | None, sighting: Sighting | None, threshold: float) -> Located:
        """`grid` has the detector's patches. Classes that can't reach `threshold` in this photo cost no outlines."""
        parts = list(self._outlined(photo, sighting, threshold))
        if self.detector and grid is not None:
            boxes, chances = self.detector.detect(grid)
            parts.append(Located(boxes, self._among_all(chances, self.boxed)))
        return _merged(parts, self.classes)

    def _outlined(self, photo: Photo, sighting: Sighting | None, threshold: float) -> Iterator[Located]:
        by_name = dict(zip(self.named, sighting.chances.logit(1e-6), strict=True)) if sighting else {}
        mapped = dict(zip(self.boxed, self.maps.heat(grid_of(photo, RESOLUTION)), strict=True)) if self.maps else {}

        def presence(label: int, heat: Tensor | None) -> Tensor:
            """The chance of the class where its map has this `heat`: the mean of the log-odds that there are."""
            odds = [by_name[label]] if label in by_name else []
            if heat is not None:
                odds.append((_HEAT_SLOPE * (heat - _EVEN_HEAT)).clamp(-_SUREST_MAP, _SUREST_MAP))
            return (sum(odds, torch.zeros(())) / len(odds)).sigmoid()

        at_most = {one: presence(one, mapped[one].max() if one in mapped else None) for one in {*by_name, *mapped}}
        ranked = enumerate(sorted(at_most, key=lambda label: -at_most[label]))
        tried = [one for rank, one in ranked if at_most[one] >= max(threshold, _FAINT * (rank >= _ALWAYS_TRIED))]
        if not tried:
            return
        candidates = Candidates(photo)
        shape = candidates.grid.shape[0], candidates.grid.shape[1]
        name_heat = dict(zip(self.named, sighting.heat(*shape), strict=True)) if sighting else {}
        for label in tried:
            outlines, wholeness = candidates.under(mapped.get(label, 0.0) + name_heat.get(label, 0.0))
            outlines, wholeness = outlines.take(slice(_MOST_OF_A_CLASS)), wholeness[:_MOST_OF_A_CLASS]
            masks = F.normalize(F.adaptive_avg_pool2d(outlines.masks, shape).flatten(1), p=1, dim=1)
            there = presence(label, masks @ mapped[label].flatten() if label in mapped else None)
            # If the class is there, its best outline is the answer, however rough. The others count against that.
            yield Located(outlines.boxes, self._among_all((there * wholeness / wholeness[0])[:, None], [label]))

    def _among_all(self, chances: Tensor, labels: list[int]) -> Tensor:
        return torch.zeros(len(chances), self.classes).index_copy(1, torch.tensor(labels), chances)


def suits_outlines(views: Views, progress: Progress | None = None) -> bool:
    """Whether the boxed things are few, not tiny, and have edges that SAM finds."""
    showing = [(photo, boxes) for photo, boxes in zip(views.photos, views.boxes, strict=True) if len(boxes)]
    counts = torch.tensor([len(boxes) for _, boxes in showing])
    if counts.median() > _FEW_THINGS or views.sides.median() < _SMALLEST_SIDE:
        return False
    try:
        download_sam(progress)
    except DownloadError as error:
        warnings.warn(f"{error} Sliding windows find the things instead.", stacklevel=2)
        return False
    tried = counted(showing[:_TRIED_PHOTOS], len(showing[:_TRIED_PHOTOS]), progress)
    ious = [Candidates(photo).closest(boxes[:_FEW_THINGS]) for photo, boxes in tried]
    return bool(torch.cat(ious).mean() >= _WELL_OUTLINED)


def fit_maps(views: Views, progress: Progress | None = None) -> ClassMaps:
    return ClassMaps.fit(*views.sample(RESOLUTION, [()], progress))


def _merged(parts: list[Located], classes: int) -> Located:
    """One box for each thing, with the best chance that any box of it has for each class."""
    if len(parts) <= 1:
        return parts[0] if parts else Located(torch.zeros(0, 4), torch.zeros(0, classes))
    boxes, chances = map(torch.cat, zip(*parts, strict=True))
    is_same = overlaps(boxes, boxes) > _SAME_BOX
    kept = without_repeats(is_same, chances.amax(1))
    return Located(boxes[kept], torch.stack([chances[is_same[row]].amax(0) for row in kept]))
