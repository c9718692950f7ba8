"""SetFeat's two stages (Afrasiyabi et al., 2022), and a quick retraining of the mappers alone.

Left alone, the mappers of a block all learn the same attention. Two things keep them apart: a penalty on
the overlap of their attention, and one shared value projection, so that they can differ only in where
they look and their vectors stay comparable with each other.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.network import build_network
from fewshot.encoders.setfeat.mappers import Mappers
from fewshot.encoders.setfeat.network import SetFeat
from fewshot.matching.metrics import scores
from fewshot.progress import Progress
from fewshot.runtime.devices import image_layout
from fewshot.training.augment import augment, rotate_half
from fewshot.training.learner import Learner, Lesson
from fewshot.training.losses import episode_loss, overlap_loss, ranking_loss
from fewshot.training.recipes import RECIPES, Stage

TURNS = 4


class SetFeatLearner(Learner):
    network: SetFeat

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        network = cast(SetFeat, build_network(self.card))
        network.load_state_dict(lesson.start.checkpoint.weights)
        self.network = network.to(self.device, memory_format=image_layout(self.device))  # type: ignore[call-overload]
        self.groups = {int(block): group for block, group in network.mappers.items() if isinstance(group, Mappers)}
        self.shares_values = any(stage.overlap < 1 for stage in self.settings.stages(self.card))

    def _values(self) -> list[Tensor]:
        """The parameters that come after attention and have a row for each mapper."""
        groups = self.groups.values() if self.shares_values else ()
        return [value for group in groups for name, value in group.named_parameters() if name in ("v", "gain", "bias")]

    @torch.no_grad()
    def share_values(self) -> None:
        for value in self._values():
            value[1:] = value[0]

    def adjust_gradients(self) -> None:
        for value in self._values():  # equal rows with equal gradients stay equal
            if value.grad is not None:
                value.grad.copy_(value.grad.mean(0, keepdim=True))

    def steers_attention(self, name: str) -> bool:
        return name.endswith((".q", ".k"))

    def logits(self, sets: Tensor) -> Tensor:
        """Each image against each: [images, images]."""
        return scores(sets, sets, self.settings.metric, top_m=self.settings.top_m) * self.stage.temperature


class WholeNetwork(SetFeatLearner):
    """Trains everything, on augmented pixels."""

    compiles = True

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        self.from_scratch = not RECIPES[self.settings.recipe].starts_from
        self.must_beat_start = not self.from_scratch
        # One linear head per mapper, over the classes and then the quarter turns.
        shape = lesson.start.mappers, len(lesson.train.classes) + TURNS, lesson.start.dim
        self.heads = nn.Parameter((torch.randn(shape) * 0.01).to(self.device))
        self.head_biases = nn.Parameter(torch.zeros(shape[:2], device=self.device))

    def prepare(self, progress: Progress) -> None:
        if self.lesson.train.fits(self.device):
            self.lesson.train.keep_on(self.device)

    def initialise(self) -> bool:
        if self.from_scratch:
            self.share_values()
        return False

    def begin(self, stage: Stage) -> None:
        self.stage = stage
        self.requires_grad_(not stage.per_class).train()
        self.network.requires_grad_(True)
        self.network.blocks[self.network.mapper_blocks[-1] + 1 :].requires_grad_(False)  # nothing reads these

    def feed(self, draws: Iterable[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        return self.lesson.train.feed(draws, self.device)

    def forward(self, pixels: Tensor, labels: Tensor) -> Tensor:
        stage, start = self.stage, self.lesson.start
        images = augment(pixels, start.size, stage.crop_share, self.settings.flip, stage.smallest_crop)
        if stage.rotation:
            images, turns = rotate_half(images)
        with self.autocast():
            maps = self.network.trunk(start.normalise(images))
            read = [group.sampled(maps[block], stage.positions) for block, group in self.groups.items()]
            sets = torch.cat([vectors.float() for vectors, _ in read] or [self.network.read(maps).float()], 1)
        centred = self.network.centring(sets)  # in both stages, so that its statistics keep up
        loss = overlap_loss([attention for _, attention in read], stage.overlap) if stage.overlap < 1 else 0.0
        if stage.per_class:
            return loss + episode_loss(self.logits(centred), stage.per_class)
        logits = torch.einsum("bmd,mcd->bcm", sets, self.heads) + self.head_biases.T
        if stage.rotation:
            loss = loss + stage.rotation * _per_mapper(logits[:, -TURNS:], turns)
        return loss + _per_mapper(logits[:, :-TURNS], labels)

    def describe(self) -> Tensor:
        encoder = Encoder(self.checkpoint(), str(self.device), self.lesson.start.precision)
        return torch.cat([encoder.run(pixels) for _, pixels in self.lesson.val.chunks(1024)])


def _per_mapper(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits, targets[:, None].expand(-1, logits.shape[2]))


class MappersOnly(SetFeatLearner):
    """Redraws and retrains the mappers that share a block, on the cached outputs of the frozen blocks.

    The starting checkpoint is the teacher: the new mappers learn to rank images as it did.
    """

    must_beat_start = False  # the point is different mappers, which the start doesn't have

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        self.groups = {block: group for block, group in self.groups.items() if len(group.q) > 1}
        self.eval()  # throughout: the batch norms keep their statistics

    @staticmethod
    def cached_bytes(start: Encoder) -> int:
        shape = start.card.architecture
        blocks = [block for block, count in enumerate(shape["layout"]) if count > 1]
        values = sum(shape["channels"][block] * (start.size >> (block + 1)) ** 2 for block in blocks)
        return values * start.dtype.itemsize + start.mappers * start.dim * 4

    def prepare(self, progress: Progress) -> None:
        teacher = cast(SetFeat, self.lesson.start.network)

        def compute(images: Tensor, is_validation: bool) -> list[Tensor]:
            maps = teacher.trunk(images)
            groups = [(int(block), group) for block, group in teacher.mappers.items() if isinstance(group, Mappers)]
            vectors = [group(maps[b]) if is_validation else group.sampled(maps[b], 128)[0] for b, group in groups]
            return [torch.cat(vectors, 1).float(), *(maps[block].permute(0, 2, 3, 1) for block in self.groups)]

        self.cached = self.cache(compute, progress)

    @torch.no_grad()
    def initialise(self) -> bool:
        """Collapsed attention is saturated and passes no gradient, so it starts again from mild random logits."""
        _, *maps = self._batch(torch.arange(0, len(self.lesson.train), max(len(self.lesson.train) // 64, 1)))
        for group, x in zip(self.groups.values(), maps, strict=True):
            for weight, inputs in zip((group.q, group.k), group.inputs(x.float()), strict=True):
                weight.copy_(torch.randn_like(weight) / inputs.square().sum(1).mean().sqrt().clamp(min=1e-3))
        self.share_values()
        return False

    def begin(self, stage: Stage) -> None:
        self.stage = stage
        self.requires_grad_(False)
        for group in self.groups.values():
            group.requires_grad_(True)

    def rate_scale(self, parameter: Tensor) -> float:
        """Trained tensors differ in size a hundredfold, so each moves in proportion to its own."""
        return max(float(parameter.detach().square().mean().sqrt()), 1e-3)

    def _batch(self, rows: Tensor) -> tuple[Tensor, ...]:
        sets, *maps = (one[rows].to(self.device) for one in self.cached)
        return sets, *(one.permute(0, 3, 1, 2) for one in maps)

    def feed(self, draws: Iterable[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        return map(self._batch, draws)

    def _with(self, old: Tensor, new: Sequence[Tensor]) -> Tensor:
        """The teacher's sets with the retrained blocks' vectors in their places."""
        blocks = list(old.split(self.card.architecture["layout"], 1))
        for block, vectors in zip(self.groups, new, strict=True):
            blocks[block] = vectors.float()
        return torch.cat(blocks, 1)

    def forward(self, old: Tensor, *maps: Tensor) -> Tensor:
        stage = self.stage
        with self.autocast():
            read = [group.sampled(x, stage.positions) for group, x in zip(self.groups.values(), maps, strict=True)]
        logits = self.logits(self.network.centring.train()(self._with(old, [vectors for vectors, _ in read])))
        taught = self.logits(cast(SetFeat, self.lesson.start.network).centring(old))
        fit = torch.lerp(episode_loss(logits, stage.per_class), ranking_loss(logits, taught), stage.distil)
        return fit + overlap_loss([attention for _, attention in read], stage.overlap)

    def describe(self) -> Tensor:
        sets = []
        for old, *maps in map(self._batch, self.validation_rows(self.lesson.start.batch_size * 4)):
            with self.autocast():
                sets.append(self._with(old, [group(x) for group, x in zip(self.groups.values(), maps, strict=True)]))
        return self.network.centring.eval()(torch.cat(sets))
