"""From images to verdicts, a chunk at a time."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fewshot.classifier.refine import MAX_QUERIES
from fewshot.classifier.shortcut import Shortcut
from fewshot.classifier.verdicts import Judge, Readings, Verdicts
from fewshot.encoders.method import Method
from fewshot.encoders.streams import in_chunks
from fewshot.errors import InputError
from fewshot.progress import Progress, counted

_CHUNK = 64  # queries scored at once


class Judged(NamedTuple):
    names: list[str | InputError]  # each image's name or fault; the rest is of the sound ones
    vectors: Tensor
    verdicts: Verdicts


def judged(
    method: Method,
    judge: Judge,
    sources: Iterable[Any],
    progress: Progress | None,
    refine: bool,
    shortcut: Shortcut | None,
) -> Iterator[Judged]:
    """With `refine`, all come at once."""
    total, held, all_names = operator.length_hint(sources), list[Readings](), list[str | InputError]()
    _check_room(total * refine)
    stream = method.named_stream(sources, shortcut.settles if shortcut else None)
    for chunk in in_chunks(counted(stream, total, progress), _CHUNK, sources):
        sets = torch.cat([torch.zeros(0, *method.shape), *(one[None] for _, one in chunk if isinstance(one, Tensor))])
        names = [one if isinstance(one, InputError) else name for name, one in chunk]
        if refine:
            all_names += names
            _check_room(len(all_names))
            held.append(judge.read_all(sets))
        elif shortcut:
            yield Judged(names, *shortcut.judge(sets))
        else:
            yield Judged(names, (readings := judge.read_all(sets)).vectors, judge.verdicts(readings))
    if held:
        readings, held = Readings.join(held), []
        yield Judged(all_names, readings.vectors, judge.verdicts(readings, refine=True))


def _check_room(images: int) -> None:
    if images > MAX_QUERIES:
        raise InputError(f"{images:,} images are over the limit of {MAX_QUERIES:,} that refine takes at once.")
