"""What the loop needs of whatever is being trained."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.method import Method
from fewshot.encoders.network import Network
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.estimates import is_beyond_chance
from fewshot.evaluation.scoring import episode_predictions, is_right
from fewshot.progress import Progress
from fewshot.training.images import Store
from fewshot.training.recipes import Stage
from fewshot.training.settings import RunSettings

VALIDATION_EPISODES = 2000
VALIDATION_QUERIES = 5  # a class


@dataclass
class Lesson:
    """`start` is the checkpoint that training begins from, ready for inference on the training device."""

    settings: RunSettings
    start: Encoder
    train: Store
    val: Store


class Learner(nn.Module, ABC):
    """A network with its loss. Calling it on a batch from `feed` gives the loss."""

    network: Network
    stage: Stage
    must_beat_start = True
    compiles = False
    reads_features = False  # its stores hold the backbone's features, and not pixels

    def __init__(self, lesson: Lesson) -> None:
        super().__init__()
        self.lesson, self.settings, self.device = lesson, lesson.settings, lesson.start.device
        self.card = lesson.start.card
        labels = lesson.val.labels
        self.way = min(5, len(lesson.val.classes))
        size = min(1 + VALIDATION_QUERIES, int(labels.bincount().min()))
        self._episodes = draw_episodes(labels, self.way, size, VALIDATION_EPISODES)

    @staticmethod
    def cached_bytes(start: Encoder) -> int:
        """How much is kept in memory for each image. Learners that keep nothing augment the pixels instead."""
        return 0

    @abstractmethod
    def prepare(self, progress: Progress) -> None:
        """Work that every process does once before the first step, also on resuming."""

    @abstractmethod
    def initialise(self) -> bool:
        """Change the starting weights as the recipe needs, and say if the result is worth validating."""

    @abstractmethod
    def begin(self, stage: Stage) -> None:
        """Choose which parameters the stage trains."""

    @abstractmethod
    def feed(self, draws: Iterable[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        """A batch for each draw of training images."""

    @abstractmethod
    def describe(self) -> Tensor:
        """The validation images' sets, by the current weights."""

    @abstractmethod
    def steers_attention(self, name: str) -> bool:
        """Whether a parameter is trained at the stage's `attention_rate`."""

    def rate_scale(self, parameter: Tensor) -> float:
        return 1.0

    def adjust_gradients(self) -> None:
        """Called between the backward pass and the update."""

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.lesson.start.dtype == torch.bfloat16)

    @torch.no_grad()
    def predictions(self, sets: Tensor | None = None) -> Tensor:
        """1-shot, on the same episodes of the validation classes every time."""
        method = Method(self.lesson.start, self.settings.metric, self.settings.top_m)
        sets = (self.describe() if sets is None else sets).float().cpu()
        return episode_predictions(method, sets.nan_to_num(0, 0, 0), self._episodes, 1)

    def accuracy(self, sets: Tensor | None = None) -> float:
        return float(is_right(self.predictions(sets)).float().mean())

    def beats(self, before: Tensor) -> bool:
        """Whether the current weights do better than those predictions by more than chance."""
        return is_beyond_chance(self.predictions(), before, self._episodes, self.lesson.val.labels)

    def checkpoint(self) -> Checkpoint:
        """The network as it would be saved: in fp16, but for a tensor that is too large for that."""
        weights = {}
        for name, value in self.network.state_dict().items():
            fits = value.is_floating_point() and bool(value.abs().max() < torch.finfo(torch.float16).max)
            weights[name] = value.to("cpu", torch.float16 if fits else value.dtype, copy=True)
        return Checkpoint(self.card, weights)

    def cache(self, compute: Callable[[Tensor, bool], list[Tensor]], progress: Progress) -> list[Tensor]:
        """`compute(input, is_validation)` over the training and then the validation images, kept on the CPU."""
        stores, start = (self.lesson.train, self.lesson.val), self.lesson.start
        kept: list[Tensor] = []
        done, total = 0, sum(map(len, stores))
        for store in stores:
            for _, pixels in store.chunks(2 * start.batch_size):
                progress(done, total)
                with torch.no_grad():
                    results = compute(start.normalise(pixels), store is self.lesson.val)
                kept = kept or [torch.empty(total, *one.shape[1:], dtype=one.dtype) for one in results]
                for whole, part in zip(kept, results, strict=True):
                    whole[done : done + len(part)] = part
                done += len(pixels)
        return kept

    def validation_rows(self, size: int = 32) -> tuple[Tensor, ...]:
        """Where the validation images are in what `cache` returns, a batch at a time."""
        return (torch.arange(len(self.lesson.val)) + len(self.lesson.train)).split(size)
