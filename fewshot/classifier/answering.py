"""From scores to each image's `Answer`."""

from collections.abc import Iterator

import numpy as np
import torch.nn.functional as F

from fewshot.classifier.answers import Answer
from fewshot.classifier.scoring import Scored
from fewshot.errors import InputError
from fewshot.runtime.kernels import linear

RUNNERS_UP = 2


def answers_of(chunk: Scored, classes: np.ndarray, with_maps: bool) -> Iterator[Answer | InputError]:
    """For each of the chunk's images in turn, its answer or what is wrong with it."""
    scorer, scores = chunk.scorer, chunk.scores
    shares, order = scores.logits.double().softmax(-1).sort(descending=True, stable=True)
    shares, order = shares[:, : 1 + RUNNERS_UP], order[:, : 1 + RUNNERS_UP]

    # The most alike example of the best class. A column is put first that wins where that class has none.
    examples, labels = scorer.learner.space.examples, scorer.learner.lesson.labels
    cosines = linear(scores.vectors, examples) if len(examples) else scores.vectors[:, :0]
    closest = F.pad(cosines.where(labels == order[:, :1], -3), (1, 0), value=-2).argmax(1) - 1

    maps: list[np.ndarray | None] = [None] * len(order)
    if with_maps and scorer.inspection:
        maps = list(scorer.inspection.distance.maps(chunk.features.differences).numpy())

    columns = classes[order.numpy()], shares, scores.known, closest, scores.score
    rows = zip(*(column.tolist() for column in columns), maps, strict=True)
    for name in chunk.names:
        if isinstance(name, InputError):
            yield name
            continue
        ranked, chances, known, example, score, fault_map = next(rows)
        yield Answer(
            name,
            ranked[0],
            chances[0],
            known if scorer.gives_verdicts else None,
            list(zip(ranked[1:], chances[1:], strict=True)),
            None if example < 0 else example,
            score,
            scorer.is_calibrated,
            fault_map,
        )
