"""Simulated uses of the learner, on labelled photos: what a user gives it, and the photos that it must then answer."""

import random
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.common import class_names, load_part
from fewshot.encoders.method import Method
from fewshot.encoders.sentences import sentence
from fewshot.learner.lesson import Lesson, Summaries
from fewshot.learner.pile import FEWEST_PHOTOS

JUNK_NAMES = [f"{word} {end}" for word in ("class", "type", "SKU", "IMG", "group") for end in (1, 2, 3, 17, 4411, "A")]

# How often each is drawn.
USES = {
    "one example": 5,
    "several examples": 3,
    "uneven examples": 1,
    "some classes bare": 1.5,
    "names alone": 0.5,
    "names, corrected": 6,
    "one example, corrected": 1,
    "shifted": 1,
    "shifted, corrected": 3,
    "named groups": 0.7,
}
NAMES = {"good": 7, "vague": 3, "junk": 1, "unrelated": 2, "none": 2, "all wrong": 1, "some wrong": 0.7}
NEEDED_NAMES = {"good": 7, "vague": 2.3, "junk": 0.7}  # where a class has no example
CORRECTIONS = ([1], [1], [1, 1], [2, 3], [2, 3, 5], [5, 5, 15])  # how many are made at a time
PILES = ("even", "even", "skewed", "half absent")
SAME_NAME = 0.99  # a cosine
WITH_PILE, QUERIES = 0.35, 240


@dataclass
class Photos:
    """A labelled set. `shifted` has examples of the same classes from another domain, if there are any."""

    name: str
    summaries: Summaries
    labels: Tensor
    names: Tensor | None
    shifted: "Photos | None" = None

    @classmethod
    def load(cls, data: Path, name: str, part: str, per_class: int, classes: int, method: Method) -> "Photos":
        photos, labels = load_part(data, name, part, per_class, classes)
        rows = method.summaries(photos)
        sentences = [sentence(one) for one in class_names(data, name, part)[:classes]]
        names = method.encoder.read_text(sentences) if method.reads_text else None
        has_examples = part != "examples" and (data / name / "examples").exists()
        shifted = cls.load(data, name, "examples", per_class, classes, method) if has_examples else None
        return cls(name, Summaries.of(rows, method.shape[-1]), labels, names, shifted)

    @classmethod
    def joined(cls, name: str, sets: list["Photos"]) -> "Photos":
        """Many classes, of which some are close to each other, as in a shop."""
        starts = torch.tensor([0] + [int(one.labels.max()) + 1 for one in sets]).cumsum(0)
        labels = torch.cat([one.labels + start for one, start in zip(sets, starts, strict=False)])
        names = [one.names for one in sets if one.names is not None]
        return cls(name, join(*(one.summaries for one in sets)), labels, torch.cat(names) if names else None)


def join(*parts: Summaries) -> Summaries:
    return Summaries(*map(torch.cat, zip(*parts, strict=True)))


@dataclass
class Use:
    """`corrections` are still to be made. `strangers` are photos of the set's other classes."""

    kind: str
    given: Lesson
    queries: Summaries
    truth: Tensor
    strangers: Summaries
    has_pile: bool
    corrections: list[int]
    generator: torch.Generator
    corrected: Tensor = field(init=False)

    def __post_init__(self) -> None:
        self.corrected = torch.zeros(len(self.truth), dtype=torch.bool)

    def lesson(self, more_in_pile: Summaries | None = None) -> Lesson:
        given, labels = self.given, self.truth[self.corrected]
        pile = join(self.queries, more_in_pile) if more_in_pile else self.queries
        return replace(
            given,
            examples=join(given.examples, self.queries.take(self.corrected)),
            labels=torch.cat([given.labels, labels]),
            by_group=None if given.by_group is None else F.pad(given.by_group, (0, len(labels))),
            pile=pile if self.has_pile and len(self.truth) >= FEWEST_PHOTOS else None,
        )

    def correct(self, logits: Tensor, count: int) -> None:
        """Put some of the wrong answers right, chosen at random."""
        wrong = ((logits.argmax(1) != self.truth) & ~self.corrected).nonzero()[:, 0]
        self.corrected[wrong[torch.randperm(len(wrong), generator=self.generator)[:count]]] = True


def draw_use(photos: Photos, others: list[Photos], junk: Tensor | None, seed: int, with_strangers: bool = False) -> Use:
    """`others` lend their looks to examples that are to come from another domain."""
    chance, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    kind = _choose(chance, USES)
    while photos.names is None and kind in ("some classes bare", "names alone", "names, corrected"):
        kind = _choose(chance, USES)

    every = int(photos.labels.max()) + 1
    most = max(every * 2 // 3, 2) if with_strangers else every
    chosen = torch.randperm(every, generator=generator)[: min(chance.choice([most, most, most, 10, 5, 3, 2]), most)]
    order = torch.randperm(len(photos.labels), generator=generator)
    members = [order[photos.labels[order] == label] for label in chosen]
    shots = [
        min(count, len(rows) * 2 // 3) for count, rows in zip(_shots(kind, len(chosen), chance), members, strict=True)
    ]

    examples = photos.summaries.take(torch.cat([rows[:count] for rows, count in zip(members, shots, strict=True)]))
    true_labels = torch.arange(len(chosen)).repeat_interleave(torch.tensor(shots))
    labels, by_group = true_labels, None
    if kind.startswith("shifted") and photos.shifted:
        own = [(photos.shifted.labels == label).nonzero()[:, 0].tolist() for label in chosen]
        examples = photos.shifted.summaries.take(torch.tensor([chance.choice(rows) for rows in own]))
    elif kind.startswith("shifted"):
        examples = _shifted(examples, photos, chance.choice(others), chance)
    elif kind == "named groups":
        labels, by_group = _named_groups(examples, true_labels, chance)

    queries = _pile([rows[count:] for rows, count in zip(members, shots, strict=True)], chance)
    truth = torch.arange(len(chosen)).repeat_interleave(torch.tensor([len(rows) for rows in queries]))
    asked = photos.summaries.take(torch.cat(queries))
    if by_group is not None:  # photos that were named with a group are asked about too, so that slips can be doubted
        asked, truth = join(asked, examples), torch.cat([truth, true_labels])
    names = _names(photos, chosen, junk, others, 0 in shots, chance)
    return Use(
        kind,
        Lesson(examples, labels, len(chosen), names, by_group),
        asked,
        truth,
        photos.summaries.take(order[~torch.isin(photos.labels[order], chosen)][: QUERIES // 2]),
        chance.random() < WITH_PILE,
        chance.choice(CORRECTIONS) if kind.endswith("corrected") else [],
        generator,
    )


def _choose(chance: random.Random, weights: dict[str, float]) -> str:
    return chance.choices(list(weights), list(weights.values()))[0]


def _shots(kind: str, classes: int, chance: random.Random) -> list[int]:
    if kind.startswith("names"):
        return [0] * classes
    if kind == "uneven examples":
        return [chance.choice([1, 1, 2, 3, 5, 10, 20]) for _ in range(classes)]
    if kind == "some classes bare":
        bare = chance.randint(1, classes - 1)
        return [0] * bare + [chance.choice([1, 1, 2, 5, 10])] * (classes - bare)
    return [{"several examples": chance.choice([2, 3, 5, 5, 10]), "named groups": 12}.get(kind, 1)] * classes


def _pile(members: list[Tensor], chance: random.Random) -> list[Tensor]:
    """Each class's photos. In a skewed pile, the class of rank r keeps 1 / r of them."""
    kind, each = chance.choice(PILES), max(chance.choice([QUERIES, QUERIES, QUERIES, QUERIES // 12]) // len(members), 2)
    chance.shuffle(ranks := list(range(1, len(members) + 1)))
    sizes = {
        "even": [each] * len(ranks),
        "skewed": [max(3 * each // rank, 1) for rank in ranks],
        "half absent": [2 * each if rank <= max(len(ranks) // 2, 1) else 0 for rank in ranks],
    }
    return [rows[:size] for rows, size in zip(members, sizes[kind], strict=True)]


def _names(
    photos: Photos, chosen: Tensor, junk: Tensor | None, sets: list[Photos], are_needed: bool, chance: random.Random
) -> Tensor | None:
    kind = _choose(chance, NEEDED_NAMES if are_needed else NAMES)
    if photos.names is None or junk is None or kind == "none":
        return None
    names, nonsense = photos.names[chosen], junk[chance.choices(range(len(junk)), k=len(chosen))]
    if kind == "vague":  # each means something of another class too, and of nothing
        others = names[chance.choices(range(len(names)), k=len(names))]
        return F.normalize(names + chance.uniform(0.3, 0.7) * others + chance.uniform(0, 0.5) * nonsense, dim=-1)
    if kind == "unrelated":  # real words that say nothing of these photos, and some codes
        words = torch.cat([junk, *(one.names for one in sets if one.names is not None)])
        words = words[(words @ photos.names.T).amax(1) < SAME_NAME]
        return words[chance.choices(range(len(words)), k=len(names))]
    if kind == "some wrong":
        count = max(len(names) // 4, 1)
        names[:count] = names[:count].roll(1, 0) if count > 1 and chance.random() < 0.5 else nonsense[:count]
    return {"junk": nonsense, "all wrong": names.roll(1, 0)}.get(kind, names)


def _shifted(examples: Summaries, own: Photos, other: Photos, chance: random.Random) -> Summaries:
    """Examples that lose some of what their domain's photos share, and gain some of another's, with its noise."""
    strength, noise = chance.uniform(0.3, 0.9), chance.uniform(0.3, 1.0)
    lent = other.summaries.take(torch.tensor(chance.choices(range(len(other.labels)), k=len(examples.looks))))
    length = examples.looks.norm(dim=-1, keepdim=True)
    shift = F.normalize(other.summaries.looks.mean(0), dim=0) * length / 2 - own.summaries.looks.mean(0)
    looks = F.normalize(examples.looks + strength * shift + noise * lent.looks, dim=-1) * length
    return Summaries(looks, F.normalize(examples.meanings + strength / 2 * lent.meanings, dim=-1))


def _named_groups(examples: Summaries, truth: Tensor, chance: random.Random) -> tuple[Tensor, Tensor]:
    """The labels, and which of them are a group's. Some photos have slipped into the group that is most like them or,
    half the time, one class has as a whole. A few of that class's photos have been put right.
    """
    looks = F.normalize(examples.looks, dim=-1)
    nearest_other = truth[(looks @ looks.T).masked_fill(truth[:, None] == truth, -2).argmax(1)]
    by_group = torch.ones(len(truth), dtype=torch.bool)
    if chance.random() < 0.5:
        by_group[: min(chance.choice([1, 2, 3]), int((truth == 0).sum()))] = False
        return torch.where(by_group & (truth == 0), nearest_other[truth == 0].mode().values, truth), by_group
    share, is_first = chance.uniform(0, 0.3), F.pad(truth.diff(), (1, 0), value=1) > 0
    is_slip = torch.tensor([chance.random() < share for _ in truth]) & ~is_first
    return torch.where(is_slip, nearest_other, truth), by_group
