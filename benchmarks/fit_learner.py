"""Fit checkpoints/learner.json by gradient descent on simulated uses, from the values that it holds.

No photo of a test part or of the new domains is read. There are three stages, and each leaves the others' quantities
as they are: the answers; confidence and "none of these"; and good against faulty photos.
"""

import math
import random
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.common import arguments, class_names, load_part
from benchmarks.simulated import JUNK_NAMES, Photos, Use, draw_use, join
from fewshot.classifier.faults import PatchDistance, PatchMethod
from fewshot.classifier.inspection import fault_scores
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.method import Method
from fewshot.encoders.registry import DEFAULT_ENCODER, OFFLINE_ENCODER, QUICK_ENCODER
from fewshot.encoders.sentences import sentence
from fewshot.learner.learner import Learner
from fewshot.learner.lesson import Lesson
from fewshot.learner.membership import cutoff, membership_corrections
from fewshot.learner.parameters import KIND, VERSION, Parameters, parameters_path, shipped_parameters
from fewshot.matching.calibration import Calibration
from fewshot.matching.names import DEFAULT_METRIC
from fewshot.storage.records import dump_record
from fewshot.tasks.settings import DEFAULT_KEEP

# Each set's val part: its photos a class, its most classes, and how often it is drawn.
SETS = {
    "miniimagenet": (25, 16, 1),
    "cub": (25, 20, 1),
    "grocery": (30, 16, 1),
    "caltech": (20, 20, 1),
    "omniglot": (20, 24, 1),
    "sketches": (24, 7, 1),
    "paintings": (24, 7, 1),
    "effects": (30, 5, 2),
    "thumbnails": (25, 10, 2),
    "solar": (50, 4, 1),
    "circuits": (60, 7, 1),
}
JOINED = ("miniimagenet", "cub", "grocery", "caltech")
OTHER_ENCODERS = {QUICK_ENCODER: ("grocery", "caltech", "circuits"), OFFLINE_ENCODER: ("miniimagenet", "grocery")}
OTHER_ENCODERS_SHARE = 0.2
# A set, its good class, and the start or the end of its faulty classes' names.
INSPECTIONS = (
    ("solar", "good monocrystalline solar cell", "faulty mono"),
    ("solar", "good polycrystalline solar cell", "faulty poly"),
    ("circuits", "good", ""),
)

CONFIDENCE = ("sharpness", "doubt")
MEMBERSHIP = (
    *("closeness_weight", "regression_weight", "member_name_weight", "membership_offset", "few_left_out"),
    *("stranger_depth", "membership_narrowness"),
)
FAULTS = ("patch_weight", "fault_lead_weight", "fault_offset")

BATCH, MOST_GRADIENT = 16, 6.0
BOUNDING = 0.7  # of the loss: at 0 it would be the cross-entropy, and at 1 the expected error
HARM = 1.5  # what a photo that a correction or the pile makes worse counts for, over one that it makes better
SURE = 0.99
KEEP_LEVELS, FEWEST_KEPT, SOFTNESS = (0.6, 0.85, DEFAULT_KEEP, 0.99), 0.88, 0.25


class Source(NamedTuple):
    method: Method
    sets: list[Photos]  # each as often as it is to be drawn
    junk: Tensor | None

    def draw(self, seed: int, with_strangers: bool = False) -> tuple[str, Use]:
        photos = random.Random(seed).choice(self.sets)
        others = [one for one in self.sets if one is not photos]
        return f"{self.method.encoder.name} {photos.name}", draw_use(photos, others, self.junk, seed, with_strangers)

    def learner(self, lesson: Lesson, parameters: Parameters) -> Learner:
        calibration = Calibration.for_learner(self.method.tuning, DEFAULT_METRIC)
        return Learner(lesson, self.method.rule, calibration, parameters)

    @torch.no_grad()
    def correct(self, use: Use, parameters: Parameters) -> Tensor | None:
        """Make the use's corrections. Returns the logits from before the last of them."""
        logits = None
        for count in use.corrections:
            use.correct(logits := self.learner(use.lesson(), parameters).logits(use.queries), count)
        return logits


def load_source(data: Path, encoder: str, names: Sequence[str]) -> Source:
    method = Method(load_encoder(encoder), DEFAULT_METRIC)
    sets = {name: Photos.load(data, name, "val", *SETS[name][:2], method) for name in names}
    drawn = [photos for name, photos in sets.items() for _ in range(SETS[name][2])]
    if sets.keys() >= set(JOINED):
        drawn += [Photos.joined("joined", [sets[name] for name in JOINED])] * 2
    junk = method.encoder.read_text(list(map(sentence, JUNK_NAMES))) if method.reads_text else None
    return Source(method, drawn, junk)


def pick(sources: list[Source], seed: int) -> Source:
    chance = random.Random(-seed)
    return chance.choice(sources[1:]) if chance.random() < OTHER_ENCODERS_SHARE else sources[0]


def bounded_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """The generalised cross-entropy of Zhang and Sabuncu (2018), for each photo."""
    return (1 - (-BOUNDING * F.cross_entropy(logits, truth, reduction="none")).exp()) / BOUNDING


def answers_loss(sources: list[Source]) -> Callable[[Parameters, int], Tensor]:
    """Each kind of use on each set counts by its loss against its usual one, as the benchmarks' ratios do."""
    recent: dict[object, deque[float]] = defaultdict(lambda: deque([0.3], 30))

    def loss(parameters: Parameters, seed: int) -> Tensor:
        name, use = (source := pick(sources, seed)).draw(seed)
        before = source.correct(use, parameters)
        if before is None and use.has_pile:
            with torch.no_grad():
                before = source.learner(use.given, parameters).logits(use.queries)
        losses = bounded_loss(source.learner(use.lesson(), parameters).logits(use.queries), use.truth)
        if before is not None:
            losses = losses + HARM * (losses - bounded_loss(before, use.truth)).relu()
        mean = (losses * torch.where(use.corrected, 0.3, 1)).mean()
        given = use.given
        usual = recent[name, min(len(given.labels) // given.classes, 2), given.names is None, given.classes < 6]
        usual.append(float(mean.detach()))
        return mean / (sum(usual) / len(usual) + 0.04)

    return loss


def sure_mistakes(logits: Tensor, truth: Tensor) -> Tensor:
    """The share of photos that are wrong and shown as SURE, counted softly."""
    log_chances, best = logits.log_softmax(1), logits.argmax(1)
    log_doubt = log_chances.scatter(1, best[:, None], -torch.inf).logsumexp(1)
    return (((math.log(1 - SURE) - log_doubt) / (2 * SOFTNESS)).sigmoid() * (best != truth)).mean()


def trust_loss(sources: list[Source]) -> Callable[[Parameters, int], Tensor]:
    def loss(parameters: Parameters, seed: int) -> Tensor:
        source, chance = pick(sources, seed), random.Random(seed)
        _, use = source.draw(seed, with_strangers=chance.random() < 0.7)
        source.correct(use, parameters)
        learner = source.learner(use.lesson(use.strangers.take(slice(chance.choice([0, 0, 40])))), parameters)
        open_rows, taught = ~use.corrected, chance.choice([0, 0, 1, 3, 10])
        if not open_rows.any():
            return torch.tensor(0.0)
        members, strangers = (
            learner.read(use.queries.take(open_rows)),
            learner.read(use.strangers.take(slice(taught, None))),
        )
        confident = learner.confident(members.logits, members.membership.detach())
        total = 3 * F.cross_entropy(confident, use.truth[open_rows]) + 100 * sure_mistakes(
            confident, use.truth[open_rows]
        )

        anchors = learner.read(join(learner.lesson.examples, use.strangers.take(slice(taught))))
        is_stranger = torch.arange(len(anchors.vectors)) >= len(learner.lesson.labels)
        corrections = membership_corrections(
            anchors.vectors, anchors.membership, is_stranger, parameters, learner.space.spread
        )
        own, other = (one.membership + corrections.at(one.vectors)[:, 0] for one in (members, strangers))
        for keep in KEEP_LEVELS:
            kept = ((own - cutoff(keep)) / SOFTNESS).sigmoid().mean().clamp(1e-3, 1 - 1e-3)
            total = total + F.binary_cross_entropy(kept, torch.tensor(keep))
            if keep == DEFAULT_KEEP:
                total = total + 4 * (FEWEST_KEPT - kept).relu()
        if len(other) and len(own) > 4:  # how often a stranger outranks one of the less typical members
            low = own.sort().values[: len(own) // 4]
            total = total + 3 * (4 * (other - low[:, None]) / torch.cat([own, other]).std()).sigmoid().mean()
            total = total + 2.5 * ((other - cutoff(DEFAULT_KEEP)) / SOFTNESS).sigmoid().mean()
        return total

    return loss


def faults_loss(data: Path, source: Source) -> Callable[[Parameters, int], Tensor]:
    """Good and faulty photos count alike. Only the weighing is fitted, so the evidence is worked out beforehand."""
    trials, patch_method = [], PatchMethod(source.method.encoder, DEFAULT_METRIC)
    for name, good, faulty in INSPECTIONS:
        photos, classes = next(one for one in source.sets if one.name == name), class_names(data, name, "val")
        patches = patch_method.describe(load_part(data, name, "val", *SETS[name][:2])[0])
        is_good = photos.labels == classes.index(good)
        is_faulty = torch.tensor([one.startswith(faulty) for one in classes])[photos.labels] & ~is_good
        for seed, good_shots in enumerate((5, 10, 20, 20)):
            order = torch.randperm(len(is_good), generator=torch.Generator().manual_seed(seed))
            goods, faults = order[is_good[order]], order[is_faulty[order]]
            queries = torch.cat([goods[20:50], faults[20:50]])
            distance = PatchDistance(patches[goods[:good_shots]])
            deviations = distance.deviations(distance.differences(patches[queries]))
            for shots in (1, 1, 2, 3, 5, 10, 20):
                faults[:20] = faults[:20].roll(1)
                rows = torch.cat([goods[:good_shots], faults[:shots]])
                lesson = Lesson(photos.summaries.take(rows), is_faulty[rows].long(), 2)
                learner = source.learner(lesson, shipped_parameters())
                _, logits, membership = learner.read(photos.summaries.take(queries))
                trials.append((deviations, learner.confident(logits, membership), shots, is_faulty[queries].float()))

    def loss(parameters: Parameters, seed: int) -> Tensor:
        deviations, logits, shots, truth = random.Random(seed).choice(trials)
        return F.binary_cross_entropy_with_logits(fault_scores(deviations, logits, 0, shots, parameters), truth)

    return loss


def descend(loss: Callable[[Parameters, int], Tensor], quantities: Sequence[str], steps: int, rate: float) -> None:
    """Fit these quantities' coefficients with Adam, and write the file."""
    held = shipped_parameters().coefficients
    table = {
        quantity: {term: torch.tensor(value, requires_grad=True) for term, value in held[quantity].items()}
        for quantity in quantities
    }
    free = [value for terms in table.values() for value in terms.values()]
    optimiser = torch.optim.Adam(free, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1, cycle_momentum=False)
    for step in range(steps):
        total = torch.zeros(len(free))
        for seed in range(step * BATCH, (step + 1) * BATCH):
            if (value := loss(Parameters({**held, **table}), seed)).requires_grad:
                gradient = torch.stack(torch.autograd.grad(value, free, materialize_grads=True))
                total += gradient / (gradient.norm() / MOST_GRADIENT).clamp(min=1)
        for coefficient, slope in zip(free, total / BATCH, strict=True):
            coefficient.grad = slope
        optimiser.step()
        schedule.step()
    fitted = {name: {term: round(value.item(), 2) for term, value in terms.items()} for name, terms in table.items()}
    parameters_path().write_text(dump_record(KIND, VERSION, {"coefficients": {**held, **fitted}}) + "\n")
    shipped_parameters.cache_clear()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--stages", nargs="+", default=["answers", "trust", "faults"])
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--rate", type=float, default=0.04)
    options = parser.parse_args()
    encoders = {DEFAULT_ENCODER: list(SETS), **OTHER_ENCODERS}
    sources = [load_source(options.data, encoder, names) for encoder, names in encoders.items()]
    torch.set_num_threads(1)  # the tensors are small
    if "answers" in options.stages:
        rest = [name for name in shipped_parameters().coefficients if name not in (*CONFIDENCE, *MEMBERSHIP, *FAULTS)]
        descend(answers_loss(sources), rest, options.steps, options.rate)
    if "trust" in options.stages:
        descend(trust_loss(sources), CONFIDENCE + MEMBERSHIP, options.steps, options.rate)
    if "faults" in options.stages:
        descend(faults_loss(options.data, sources[0]), FAULTS, options.steps, options.rate)


if __name__ == "__main__":
    main()
