"""From boxed photos, names and a classifier to all that a finder knows."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from fewshot.classifier.model import Model
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.encoders.sentences import could_be_name, sentence
from fewshot.errors import InputError
from fewshot.finder.detector import Detector
from fewshot.finder.locating import Locator, fit_maps, suits_outlines
from fewshot.finder.saved import Learnt
from fewshot.finder.things import BoxedPhoto
from fewshot.finder.views import Views
from fewshot.outlines.names import THRESHOLD, stream_sightings
from fewshot.photos.sources import Photo, content_digest
from fewshot.progress import Progress

MAX_BOXED_PHOTOS = 1_000

_NAME_TRIED_ON = 3  # of the photos that show a class


def learn(
    classes: list[Any],
    photos: Sequence[BoxedPhoto],
    examples: Mapping[Any, Sequence[Photo]],
    texts: Mapping[Any, str],
    encoder: Encoder,
    classifier: Model | None,
    outlines: bool | None,
    progress: Progress | None,
) -> Learnt:
    """`texts` has the sentence for each class whose name may count. It counts if it fits the class's boxed photos or,
    without those, its `examples`. A class with neither a box nor such a name is not looked for.
    """
    shown = {thing.label for one in photos for thing in one.things}
    boxed = [label for label in classes if label in shown]
    unboxed = [label for label in texts if label not in shown]
    named = [label for label in unboxed if _name_fits(encoder, texts[label], examples.get(label, ()))]
    if not boxed and not named:
        raise InputError(no_box_message(classes[0]))
    detector = maps = None
    if boxed:
        views = Views(photos, boxed)
        if suits_outlines(views, progress) if outlines is None else outlines:
            maps = fit_maps(views, progress)
            for label in boxed:
                showing = [one.photo for one in photos if any(thing.label == label for thing in one.things)]
                if label in texts and _name_fits(encoder, texts[label], showing):
                    named.append(label)
        else:
            detector = Detector.fit(views, progress)
    locator = Locator(len(classes), list(map(classes.index, boxed)), list(map(classes.index, named)), detector, maps)
    names = encoder.read_text([texts[label] for label in named]) if named else None
    made_of = [
        [classes, [texts[label] for label in named], detector is None],
        [(one.photo.key, one.things) for one in photos],
        [encoder.weights_hash, classifier and classifier.fingerprint()],
    ]
    digest = content_digest(json.dumps(made_of).encode())
    return Learnt(classes, locator, names, encoder if named or classifier else None, classifier, digest)


def texts_of(classes: list[Any], descriptions: Mapping[Any, str]) -> dict[Any, str]:
    """The sentence for each class that has a description or a name."""
    return {one: sentence(one, descriptions.get(one)) for one in classes if one in descriptions or could_be_name(one)}


def check_photo_count(count: int) -> None:
    if count > MAX_BOXED_PHOTOS:
        raise InputError(f"{count:,} boxed photos are over the limit of {MAX_BOXED_PHOTOS:,}. A few dozen are enough.")


def no_box_message(label: Any) -> str:
    return (
        f"The class “{label}” has no box, and can't be found by its name. Box it in a photo, or give it a name that "
        f"says what it is, with an encoder that reads names, such as {DEFAULT_ENCODER}."
    )


def _name_fits(encoder: Encoder, text: str, showing: Sequence[Photo]) -> bool:
    """Whether the name alone would have tagged the first of the photos that show its class, if there are any."""
    if not showing:
        return True
    sightings = stream_sightings(encoder, showing[:_NAME_TRIED_ON], encoder.read_text([text]))
    return bool(torch.cat([one.chances for one in sightings if not isinstance(one, InputError)]).mean() >= THRESHOLD)
