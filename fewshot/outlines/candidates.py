"""Boxes to offer for one photo: the likeliest things, the one at a point, and those under a class's heat map."""

import warnings
from contextlib import suppress

import torch
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import OFFLINE_ENCODER
from fewshot.encoders.sentences import sentence
from fewshot.errors import DownloadError, InputError, check_number
from fewshot.outlines.boxes import areas, as_box, centres, overlaps, without_repeats
from fewshot.outlines.names import THRESHOLD, check_reads_names, stream_sightings
from fewshot.outlines.patches import Resolution, grid_of, patch_encoder
from fewshot.outlines.ranking import shipped_rankers, thingness_of
from fewshot.outlines.sam import Outlines, Prompter
from fewshot.outlines.seeds import peak_points, seed_points
from fewshot.outlines.traits import Measured, shared_among_alike, unit_looks
from fewshot.photos.sources import Box, Source, as_photo
from fewshot.simplex.objects import find_objects

RESOLUTION = Resolution(576, blocks=(5, 8, 11))
MOST = 6  # of the likeliest things
MOST_AT_A_POINT = 3

_SIZE_POWER = 0.25  # of its area, by which a larger thing is likelier to be a main one
# Who types a name for one photo has seen the thing. On validation photos this keeps 96% of large things, and 4% of the
# names that are not there.
_BELIEVED_FROM = 0.1
_LEAST_GAIN = 1e-3  # in expected IoU, for which one more box is offered
_SAME_BOX = 0.5  # the IoU from which two outlines are one thing
_NESTED = 0.7  # the share of one outline inside another, from which they are a thing and its part


class Candidates:
    """SAM's outlines of a photo. Making them takes seconds, unless they are cached. Raises DownloadError."""

    def __init__(self, image: Source) -> None:
        self.photo = as_photo(image).pinned()
        self.grid = grid_of(self.photo, RESOLUTION)
        self._rankers, self._prompter = shipped_rankers(), Prompter(self.photo)
        self._thingness = thingness_of(self.grid, self._rankers.thingness)
        self._seeded = self._prompter.at(seed_points(self.grid, self._thingness))

    def prepare(self) -> None:
        """Read the photo now, so that the first click is as quick as the rest."""
        self._prompter.read()

    def best(self, count: int = MOST) -> list[Box]:
        """The main things. Each box adds most to what those before it cover."""
        measured = Measured(self._seeded, self.grid, self._thingness)
        merits = self._rankers.alone.logits(measured.traits).sigmoid() * areas(self._seeded.boxes) ** _SIZE_POWER
        return covering(self._seeded.boxes, merits / merits.sum(), count)

    def closest(self, boxes: Tensor) -> Tensor:
        """For each of `boxes`, the best IoU that any outline has with it, counting those at its middle."""
        outlines = self._seeded.joined(self._prompter.at([(x, y) for x, y in centres(boxes).tolist()]))
        return overlaps(boxes, outlines.boxes).amax(1)

    def at(self, x: float, y: float) -> list[Box]:
        """Up to three boxes for the thing at a point, the likeliest first. The others are a part of it, or more."""
        outlines = self._seeded.joined(self._prompter.at([(x, y)]))
        logits = self._rankers.clicked.logits(Measured(outlines, self.grid, self._thingness).at_point((x, y)))
        rows = may_be_clicked(outlines.boxes, x, y)
        return covering(outlines.boxes[rows], logits[rows].softmax(0), MOST_AT_A_POINT)

    def under(self, heat: Tensor) -> tuple[Outlines, Tensor]:
        """The things that `heat` [rows, columns] shows, the best first, and the chance that each is one whole thing.

        SAM is also prompted at the heat's peaks, where a small thing may lie that no seed hit.
        """
        outlines = self._seeded
        if peaks := peak_points(heat * shared_among_alike(heat, unit_looks(self.grid))):
            outlines = outlines.joined(self._prompter.at(peaks))
        measured = Measured(outlines, self.grid, self._thingness)
        scores = self._rankers.heated.logits(measured.with_heat(heat)).sigmoid()
        is_nested = torch.maximum(measured.inside, measured.inside.T) > _NESTED
        kept = without_repeats(is_nested | (overlaps(outlines.boxes, outlines.boxes) > _SAME_BOX), scores)
        return outlines.take(kept), scores[kept]

    def named(self, encoder: Encoder, name: str) -> list[Box]:
        """The things that a name fits, the best first, or none if it doesn't seem to be there."""
        check_reads_names(encoder)
        (sighting,) = stream_sightings(encoder, [self.photo], encoder.read_text([sentence(name)]))
        if isinstance(sighting, InputError):
            raise sighting
        if sighting.chances[0] < _BELIEVED_FROM:
            return []
        outlines, wholeness = self.under(sighting.heat(*self.grid.shape[:2])[0])
        return list(map(as_box, outlines.boxes[wholeness >= THRESHOLD * wholeness[0]][:MOST]))


class Vertices:
    """What stands in for `Candidates` where SAM can't be downloaded: the boxes of the simplex's vertices."""

    def __init__(self, encoder: Encoder, image: Source) -> None:
        found = [one for k in (1, 2, 3) for one in find_objects(encoder, image, k=k)]
        self._boxes = torch.tensor([one.box for one in found] + [one.crop for one in found])

    def best(self, count: int = MOST) -> list[Box]:
        return covering(self._boxes, torch.ones(len(self._boxes)), count)

    def at(self, x: float, y: float) -> list[Box]:
        """Those that hold the point, the smallest first."""
        holding = self._boxes[_holds(self._boxes, x, y)].unique(dim=0)
        return list(map(as_box, holding[areas(holding).argsort()][:MOST_AT_A_POINT]))


def boxes_at(image: Source, x: float, y: float) -> list[Box]:
    """Up to three boxes for the thing at a point, the likeliest first. The others are a part of it, or its group.

    `x` and `y` are fractions of the upright image, and so are the boxes, (x0, y0, x1, y1). The first call on an image
    reads it, which takes seconds on a processor. Further points are quick. SAM 2.1 is downloaded on first use. Where
    that fails, a warning says so, and the boxes are the rougher ones of the simplex method.

        box = fewshot.boxes_at("street.jpg", 0.4, 0.6)[0]
    """
    check_number("x, a fraction of the image's width,", x, 0, 1)
    check_number("y, a fraction of the image's height,", y, 0, 1)
    try:
        return Candidates(image).at(float(x), float(y))
    except DownloadError as error:
        warnings.warn(f"{error} The boxes come from the simplex method instead.", stacklevel=2)
    return Vertices(_encoder_at_hand(), image).at(x, y)


def may_be_clicked(boxes: Tensor, x: float, y: float) -> Tensor:
    """Which boxes hold the point, or are among the last three, which are its own."""
    return _holds(boxes, x, y) | (torch.arange(len(boxes)) >= len(boxes) - 3)


def covering(boxes: Tensor, chances: Tensor, count: int) -> list[Box]:
    """Up to `count` boxes, each of which adds most to the expected IoU with the one that is meant."""
    ious, covered, chosen = overlaps(boxes, boxes), torch.zeros(len(boxes)), list[Box]()
    while len(chosen) < count and (gains := (ious - covered).relu() @ chances).max() > _LEAST_GAIN:
        chosen.append(as_box(boxes[gains.argmax()]))
        covered = torch.maximum(covered, ious[gains.argmax()])
    return chosen


def _holds(boxes: Tensor, x: float, y: float) -> Tensor:
    point = torch.tensor([x, y])
    return ((boxes[:, :2] <= point) & (point <= boxes[:, 2:])).all(1)


def _encoder_at_hand() -> Encoder:
    with suppress(DownloadError):
        return patch_encoder()
    return load_encoder(OFFLINE_ENCODER)
