"""The classifier names the boxes, each read as an image of its own.

That costs as much as a whole photo for each box, so it is asked only where it could change the answer.
"""

import torch
import torch.nn.functional as F

from fewshot.classifier.model import Model
from fewshot.finder.locating import Located
from fewshot.outlines.boxes import as_box
from fewshot.photos.sources import Photo, crop

_CLEAR = 0.75  # the share of a box's chances from which its best class needs no second opinion
_WORTH_ASKING = 0.3  # the least chance that the box is a thing at all
_MOST_ASKED = 24  # in a photo, the likeliest first
_FLOOR = 0.05  # added to each class's share, so that the classifier may choose one that the patches didn't
_REFUSED = 0.35  # what is left of the chance of a box that the classifier calls "none of these"


def renamed(classifier: Model, photo: Photo, located: Located, asks_always: bool) -> Located:
    """With the classifier's word on the boxes whose class is unclear or, if it `asks_always`, on all."""
    shares = F.normalize(located.chances, p=1, dim=1)
    of_any = located.chances.sum(1).clamp(max=1)
    is_asked = (of_any >= _WORTH_ASKING) & ((shares.amax(1) < _CLEAR) | asks_always)
    rows = [row for row in of_any.argsort(descending=True, stable=True).tolist() if is_asked[row]][:_MOST_ASKED]
    if not rows:
        return located
    parts = [crop(photo, as_box(box)) for box in located.boxes[rows]]
    scores = classifier.scores(parts)
    posterior = F.normalize(scores.logits.softmax(1) * (shares[rows] + _FLOOR), p=1, dim=1)
    kept = torch.where(scores.known, 1.0, _REFUSED) if asks_always else torch.ones(len(rows))
    chances = located.chances.clone()
    chances[rows] = posterior * (of_any[rows] * kept)[:, None]
    return Located(located.boxes, chances)
