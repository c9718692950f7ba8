"""A sliding-window detector on frozen patches, fitted in closed form.

A box is described by the mean patch in each cell of a 5 × 5 grid over it and its surroundings. One ridge regression
predicts from that how well the box overlaps a thing of each class, and another how to move its edges. They learn from
shaken copies of the given boxes and from random windows, and then also from their own best guesses.
"""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.finder.views import Views
from fewshot.outlines.boxes import areas, intersections, overlaps, sizes, without_repeats
from fewshot.outlines.heat import ClassMaps, ridge
from fewshot.outlines.patches import Resolution
from fewshot.progress import Progress
from fewshot.tasks.examples import MAX_THINGS

# Chosen on the validation photos of `cells` and `flaws`.
_CUTS = torch.tensor([-0.35, 0, 0.33, 0.67, 1, 1.35])  # the cells' edges, in units of the box
_COMPONENTS = 56  # principal components of the patches
_MAPS, _MAP_WEIGHT = 8, 0.3  # at most so many class maps join them, with this deviation each
_PENALTIES, _MANY_VIEWS = (0.45, 1.0), 120  # the least holds from so many views on, and fewer need more
_NO_OVERLAP = 0.2  # the IoU up to which the target is 0; it then grows as a square
_MOVABLE = 0.35  # the IoU from which a box teaches how to move edges
_SHAKE = 0.4  # the largest deviation of a shaken box's edges, in units of its size
_ROWS, _ROWS_A_VIEW = 5_000, (40, 600)  # boxes that the first fit learns from: in all, and the bounds for each view
_SHAPE_STEP = 0.6  # in octaves, between the widths or heights of windows
_STRIDE = 0.4  # between windows, in units of their size
_MOST_WINDOWS = 300_000
_REFINED_SHARE, _REFINED = 1 / 8, (150, 3 * MAX_THINGS)  # of the windows, and the bounds of their number
_MOVES = 2
_SAME_BOX = 0.4  # the IoU from which two boxes are one thing
_INSIDE, _LARGE_PART = 0.85, 0.2  # or the share of one that lies in the other, if they have this IoU
_VOTES_FROM = 0.55
_EVEN_SCORE, _SLOPE = 0.31, 12.0  # the score at which a box is as likely right as wrong, and how the log-odds grow

_SMALLEST = 0.002  # a box's side
_AT_ONCE = 1024  # boxes that are described together


class Detector(NamedTuple):
    patches: Tensor  # the number in `resolution`
    blocks: Tensor
    mean: Tensor  # [width]
    projection: Tensor  # [width, channels]
    shapes: Tensor  # [shapes, 2]: the widths and heights of the windows
    scoring: Tensor  # [features, classes]
    moving: Tensor  # [features, 4]

    @property
    def resolution(self) -> Resolution:
        return Resolution(int(self.patches), tuple(self.blocks.tolist()))

    @classmethod
    def fit(cls, views: Views, progress: Progress | None = None) -> Self:
        resolution, generator = views.needed_resolution(), torch.Generator().manual_seed(0)
        flips = views.flips(resolution)
        mean, projection = _channels(*views.sample(resolution, flips, progress))
        octaves = (sizes(torch.cat(views.boxes)).log2() / _SHAPE_STEP).round().unique(dim=0) * _SHAPE_STEP
        shapes = (2**octaves).clamp(max=1, min=1 / resolution.patches**0.5)  # no window is smaller than a patch
        read = torch.tensor(resolution.patches), torch.tensor(resolution.blocks)
        detector = cls(*read, mean, projection, shapes.unique(dim=0), torch.empty(0), torch.empty(0))

        summed = [(detector._summed(grid), boxes, labels) for grid, boxes, labels in views.read(resolution, flips)]
        rows = min(max(_ROWS // len(summed), _ROWS_A_VIEW[0]), _ROWS_A_VIEW[1])
        windows, sums = detector._windows(), _NormalEquations(views.classes, len(summed))
        rarity = torch.cat(views.labels).bincount().rsqrt()

        def some_windows(count: int) -> Tensor:
            return windows[torch.randint(len(windows), (count,), generator=generator)]

        for table, boxes, labels in summed:
            tried = torch.cat([_shaken(boxes, rarity[labels], rows // 2, generator), some_windows(rows // 2)])
            sums.add(detector._describe(table, tried), tried, boxes, labels)
        detector = detector._replace(**sums.solve())
        for table, boxes, labels in summed:
            guesses = detector._refined(table, some_windows(3 * rows), rows // 3)
            sums.add(detector._describe(table, guesses), guesses, boxes, labels)
        return detector._replace(**sums.solve())

    def detect(self, grid: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes [things, 4] in a photo's patches, and [things, classes]: the chance that each is a thing of a class."""
        table, windows = self._summed(grid), self._windows()
        boxes = self._refined(table, windows, min(max(int(_REFINED_SHARE * len(windows)), _REFINED[0]), _REFINED[1]))
        scores, ious = self._scores(table, boxes), overlaps(boxes, boxes)
        of_any = _of_any_class(scores)
        is_part = (intersections(boxes, boxes) > _INSIDE * areas(boxes)) & (ious > _LARGE_PART)
        kept = without_repeats((ious > _SAME_BOX) | is_part | is_part.T, of_any)
        # The boxes that all but coincide with one that is kept vote on its edges and its class.
        votes = F.normalize((ious[kept] > _VOTES_FROM) * (of_any.relu().square() + 1e-9), p=1, dim=1)
        shares = F.normalize((votes @ scores).relu().square(), p=1, dim=1)
        return votes @ boxes, (_SLOPE * (of_any[kept, None] - _EVEN_SCORE)).sigmoid() * shares

    def _windows(self) -> Tensor:
        """Every shape at every place: [windows, 4]. Where they would be too many, they lie further apart."""
        stride = max(_STRIDE, float((1 / self.shapes.prod(1)).sum() / _MOST_WINDOWS) ** 0.5)
        windows = []
        for shape in self.shapes:
            starts = [torch.linspace(0, 1 - side, int((1 - side) / (side * stride)) + 2) for side in shape.tolist()]
            corners = torch.cartesian_prod(*starts)
            windows.append(torch.cat([corners, corners + shape], 1))
        return torch.cat(windows)

    def _refined(self, table: Tensor, windows: Tensor, count: int) -> Tensor:
        """The `count` best windows, with their edges moved."""
        boxes = windows[_of_any_class(self._scores(table, windows)).topk(min(count, len(windows))).indices]
        for _ in range(_MOVES):
            boxes = _within_photo(boxes + self._describe(table, boxes) @ self.moving * sizes(boxes).repeat(1, 2))
        return boxes

    def _scores(self, table: Tensor, boxes: Tensor) -> Tensor:
        return torch.cat([self._describe(table, part) @ self.scoring for part in boxes.split(_AT_ONCE)])

    def _summed(self, grid: Tensor) -> Tensor:
        """The summed-area table of the patches' channels: [1, channels, rows + 1, columns + 1]."""
        channels = ((grid - self.mean) @ self.projection).permute(2, 0, 1) / grid.shape[:2].numel()
        return F.pad(channels.cumsum(1).cumsum(2), (1, 0, 1, 0))[None]

    def _describe(self, table: Tensor, boxes: Tensor) -> Tensor:
        """[boxes, features]: each cell's mean channels, then the box's size, and a constant."""
        xs, ys = (boxes[:, :2, None] + _CUTS * sizes(boxes)[..., None]).unbind(1)
        corners = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), -1).flatten(1, 2)
        sampled = F.grid_sample(table, 2 * corners[None] - 1, padding_mode="border", align_corners=True)[0]
        totals = sampled.unflatten(2, (len(_CUTS), -1)).diff(dim=2).diff(dim=3)  # [channels, boxes, 5, 5]
        means = totals / (ys.diff()[:, :, None] * xs.diff()[:, None, :])
        size = sizes(boxes).log() - self.shapes.log().mean(0)
        return torch.cat([means.transpose(0, 1).flatten(1), size, size.square(), torch.full((len(boxes), 1), 3.0)], 1)


class _NormalEquations:
    """The sums XᵀX and XᵀY of both regressions, to which boxes are added a view at a time."""

    def __init__(self, classes: int, views: int) -> None:
        least, most = _PENALTIES
        self._classes, self._penalty = classes, min(least * max(_MANY_VIEWS / views, 1) ** 0.5, most)
        self._near = self._far = self._overlap = self._shift = torch.zeros(())
        self._waiting = list[tuple[Tensor, Tensor, Tensor, Tensor]]()

    def add(self, features: Tensor, tried: Tensor, boxes: Tensor, labels: Tensor) -> None:
        """`features` describe the boxes that were `tried`, in a view whose things have `boxes` and `labels`."""
        ious = overlaps(tried, boxes)
        by_class = torch.zeros(len(tried), self._classes).scatter_reduce(1, labels.expand_as(ious), ious, "amax")
        targets = ((by_class - _NO_OVERLAP) / (1 - _NO_OVERLAP)).relu().square()
        nearest = boxes[ious.argmax(1)] if len(boxes) else tried
        shifts = (nearest - tried) / sizes(tried).repeat(1, 2)
        self._waiting.append((features, targets, shifts, by_class.amax(1) > _MOVABLE))

    def solve(self) -> dict[str, Tensor]:
        features, targets, shifts, is_near = map(torch.cat, zip(*self._waiting, strict=True))
        near, far, self._waiting = features[is_near], features[~is_near], []
        self._near, self._far = self._near + near.T @ near, self._far + far.T @ far
        self._overlap, self._shift = self._overlap + features.T @ targets, self._shift + near.T @ shifts[is_near]
        return {
            "scoring": ridge(self._near + self._far, self._overlap, self._penalty),
            "moving": ridge(self._near, self._shift, self._penalty),
        }


def _of_any_class(scores: Tensor) -> Tensor:
    """Classes that look alike split a thing's score between them, so it is their sum where that is more."""
    return torch.maximum(scores.amax(1), scores.sum(1))


def _channels(patches: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """The patches' mean, and their projection onto half-whitened principal components and the commonest class maps."""
    mean = patches.mean(0)
    centred = patches - mean
    variances, directions = torch.linalg.eigh(centred.T @ centred)  # the largest last
    components = directions[:, -_COMPONENTS:] / (variances[-_COMPONENTS:].relu() + 1e-3) ** 0.25
    components /= (centred @ components).square().sum(1).mean().sqrt() + 1e-3
    maps = ClassMaps.fit(patches, shares[:, shares.sum(0).argsort(descending=True)[:_MAPS]]).weights
    return mean, torch.cat([components, _MAP_WEIGHT * maps / ((centred @ maps).std(0) + 1e-3)], 1)


def _shaken(boxes: Tensor, weights: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """`count` boxes near the given ones, which are drawn by their `weights`."""
    if not len(boxes):
        return boxes
    drawn = boxes[weights.multinomial(count, replacement=True, generator=generator)]
    noise = torch.randn(count, 4, generator=generator) * torch.rand(count, 1, generator=generator) * _SHAKE
    return _within_photo(drawn + noise * sizes(drawn).repeat(1, 2))


def _within_photo(boxes: Tensor) -> Tensor:
    low = boxes[:, :2].clamp(0, 1 - _SMALLEST)
    return torch.cat([low, torch.maximum(boxes[:, 2:], low + _SMALLEST).clamp(max=1)], 1)
