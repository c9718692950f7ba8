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
_REFUSED = 0.35  # what is left of the chance of a box that the classifier calls "none of these"
_NEAR_A_STRANGER = 0.5  # the fall in membership from which a stranger is why a box is refused

# What is added to the share of each class that has examples, so that the classifier may choose it. A detector has been
# taught every such class itself, while a heat map knows only its own.
_AFTER_A_DETECTOR, _AFTER_A_HEAT_MAP = 0.05, 1.0


def renamed(classifier: Model, photo: Photo, located: Located, are_outlines: bool) -> Located:
    """With the classifier's word on the boxes whose class is unclear and, once it is taught, on all outlines.

    A class with only a name competes only for a box in which that name was seen, so it leaves the others alone.
    """
    shares, of_any = F.normalize(located.chances, p=1, dim=1), located.chances.sum(1).clamp(max=1)
    is_unclear = (shares.amax(1) < _CLEAR) | (are_outlines and classifier.is_taught_)
    is_asked = is_unclear & (of_any >= _WORTH_ASKING)
    rows = [row for row in of_any.argsort(descending=True, stable=True).tolist() if is_asked[row]][:_MOST_ASKED]
    if not rows:
        return located

    scorer, parts = classifier.scorer_, [crop(photo, as_box(box)) for box in located.boxes[rows]]
    reading = scorer.read(scorer.features(classifier.method_.describe(parts)))
    has_examples = scorer.learner.lesson.filled
    prior = shares[rows] + (_AFTER_A_HEAT_MAP if are_outlines else _AFTER_A_DETECTOR) * has_examples
    posterior = (reading.logits + prior.log()).softmax(1)
    # Doubt between two classes is no doubt that the thing is there, so the winner loses only part of what it shares.
    named = posterior / posterior.amax(1, keepdim=True).sqrt() * of_any[rows, None]
    if are_outlines:
        membership = scorer.corrected(reading)
        is_judged = has_examples[posterior.argmax(1)] | (membership < reading.membership - _NEAR_A_STRANGER)
        named[is_judged & (membership < scorer.cutoff(classifier.keep))] *= _REFUSED
    return Located(located.boxes, located.chances.index_copy(0, torch.tensor(rows), named))
