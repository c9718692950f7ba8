"""The answers in many episodes over encoded images, in bounded memory."""

from collections.abc import Callable

import torch
from torch import Tensor

from fewshot.classifier.scorer import Scorer
from fewshot.encoders.method import Method
from fewshot.evaluation.bank import Bank
from fewshot.evaluation.plan import Extras
from fewshot.matching.matcher import Matcher
from fewshot.progress import Progress, counted
from fewshot.runtime.lanes import in_lanes
from fewshot.runtime.workers import batched
from fewshot.tasks.settings import TaskSettings

_BATCHES_A_REPORT = 16
_SCORED_AT_ONCE = 2**22  # numbers in a batch's largest tensor


def batches_of(features: Tensor, episodes: Tensor) -> tuple[Tensor, ...]:
    """Some episodes at a time, so that memory stays bounded."""
    return episodes.split(max(1, _images_at_once(features, episodes) // episodes[0].numel()))


def fit_batch(method: Method, features: Tensor, batch: Tensor, shot: int) -> tuple[Matcher, tuple[Tensor, ...]]:
    """The episodes' matcher, and their queries' indices in pieces of [episodes, queries] that are small enough.

    Each class's first `shot` images are examples.
    """
    examples = features.index_select(0, batch[..., :shot].flatten()).unflatten(0, (len(batch), -1))
    matcher = method.fit(examples, torch.arange(batch.shape[1]).repeat_interleave(shot))
    return matcher, batch[..., shot:].flatten(1).split(_images_at_once(features, batch), 1)


def _images_at_once(features: Tensor, episodes: Tensor) -> int:
    vectors, dim = features.shape[1:]
    return max(1, _SCORED_AT_ONCE // (vectors * max(dim, episodes.shape[1] * vectors)))


@torch.no_grad()
def episode_predictions(
    method: Method, features: Tensor, episodes: Tensor, shot: int, progress: Progress | None = None
) -> Tensor:
    """Which of its episode's classes each query is given: [episodes, way, queries]."""
    bank = Bank(method, features) if Bank.suits(method, features) else None

    def predict(batch: Tensor) -> Tensor:
        matcher, pieces = fit_batch(method, features, batch, shot)
        best = [bank.predict(matcher, q) if bank else method.scores(matcher, features[q]).argmax(-1) for q in pieces]
        return torch.cat(best, 1)

    count, way, size = episodes.shape
    predictions, done = torch.empty(count, way * (size - shot), dtype=torch.int16), 0
    batches = batches_of(features, episodes)
    for start in range(0, len(batches), _BATCHES_A_REPORT):
        for best in in_lanes(predict, batches[start : start + _BATCHES_A_REPORT]):
            predictions[done : (done := done + len(best))] = best
        if progress:
            progress(done, count)
    return predictions.view(count, way, -1)


def episode_accuracies(method: Method, features: Tensor, episodes: Tensor, shot: int) -> Tensor:
    """Each episode's share of right answers: [episodes]."""
    return is_right(episode_predictions(method, features, episodes, shot)).float().mean((1, 2))


def is_right(predictions: Tensor) -> Tensor:
    return predictions == torch.arange(predictions.shape[1])[:, None]


@torch.no_grad()
def judged_predictions(
    method: Method,
    features: Tensor,
    episodes: Tensor,
    shot: int,
    extras: Extras,
    names: Callable[[int], Tensor] | None,
    progress: Progress | None = None,
) -> Tensor:
    """`episode_predictions` by the whole classifier, one episode at a time. `names` gives an episode's name vectors."""
    count, way, _ = episodes.shape
    labels, learning = torch.arange(way).repeat_interleave(shot), extras.settings(TaskSettings()).learning

    def predict(number: int) -> Tensor:
        examples, queries = (features[part.flatten()] for part in episodes[number].tensor_split([shot], 1))
        pile = method.summarise(queries) if extras.refine else None
        scorer = Scorer(method, examples, labels, way, learning, None if names is None else names(number), pile=pile)
        return scorer.scores(scorer.features(queries)).logits.argmax(1).to(torch.int16)

    rounds = (best for numbers in batched(range(count), 64) for best in in_lanes(predict, numbers))
    return torch.stack(list(counted(rounds, count, progress))).view(count, way, -1)
