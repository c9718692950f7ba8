"""How many answers a simulated user gives until a pile is 95% right, and how often the spot check is honest.

The user starts with no labels, and names each photo that is asked about. The rival is the baseline's features with
the nearest class mean, asking about the least certain photo first. A pile's accuracy counts the answered photos.
"""

from collections import Counter

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.common import OTHER_DOMAINS, SUITE, header, row
from benchmarks.sets import DataSet, load_sets, parser_for_sets
from fewshot.classifier.outcomes import Outcome
from fewshot.pile.pile import Pile
from fewshot.pile.spot_check import SpotCheck

GOAL, SIZE, CLASSES, QUESTIONS = 0.95, 300, 10, 20


def draw_pile(data: DataSet, seed: int, uneven: bool) -> Tensor:
    """Rows. An uneven pile's classes fall from all of one's photos to three."""
    generator = torch.Generator().manual_seed(seed)
    chosen = torch.randperm(len(data.names), generator=generator)[:CLASSES]
    sizes = np.geomspace(100, 3, len(chosen)).round() if uneven else [SIZE / len(chosen)] * len(chosen)
    order = torch.randperm(len(data.labels) - data.fixed, generator=generator) + data.fixed
    rows = torch.cat(
        [order[data.labels[order] == label][: int(size)] for label, size in zip(chosen, sizes, strict=True)]
    )
    return rows[torch.randperm(len(rows), generator=generator)]


def ours(data: DataSet, rows: Tensor) -> tuple[int, np.ndarray]:
    """The answers given, and which of the other photos are then right. The pile is checked at growing steps."""
    pile, truth = Pile([data.photos[at] for at in rows], data.encoder), [data.names[at] for at in data.labels[rows]]
    answers = 0
    while True:
        for _ in range(1 + answers // 15):
            for index in pile.suggest():
                pile.label(index, truth[index])
                answers += 1
        right = np.array(pile.labels()) == np.array(truth)
        if right.mean() >= GOAL or not pile.suggest():
            return answers if right.mean() >= GOAL else len(rows), np.delete(right, list(pile.given))


def least_certain_first(vectors: Tensor, labels: Tensor) -> int:
    asked = [0]
    while True:
        classes, targets = labels[asked].unique(return_inverse=True)
        scores = vectors @ F.normalize(F.one_hot(targets).float().T @ vectors[asked], dim=-1).T
        right = (classes[scores.argmax(1)] == labels).index_fill(0, torch.tensor(asked), True)
        if right.float().mean() >= GOAL:
            return len(asked)
        certainty = (20 * scores).softmax(1).amax(1) if len(classes) > 1 else scores[:, 0]
        asked.append(int(certainty.index_fill(0, torch.tensor(asked), torch.inf).argmin()))


def coverage(right: np.ndarray, rng: np.random.Generator) -> float:
    """How often the interval from 20 photos holds the accuracy."""
    checks = [SpotCheck(int(rng.permutation(right)[:20].sum()), min(20, len(right)), 0) for _ in range(200)]
    return float(np.mean([one.interval[0] <= right.mean() <= one.interval[1] for one in checks]))


def named_groups(data: DataSet, seed: int) -> list[float]:
    """Each group gets its commonest class. The mistakes that this leaves, those of them that the model doubts, the
    right labels that it doubts, and the mistakes among the next QUESTIONS photos that are asked about.
    """
    rows = draw_pile(data, seed, uneven=False)
    pile, truth = Pile([data.photos[at] for at in rows], data.encoder), [data.names[at] for at in data.labels[rows]]
    for group in pile.groups():
        pile.label_group(group, Counter(truth[index] for index in group).most_common(1)[0][0])
    labels, answers = pile.labels(), list(pile.classifier().answers(pile.photos))
    is_wrong = np.array(labels) != np.array(truth)
    outcomes = (
        Outcome(photo, answer, label, by_group=True)
        for photo, answer, label in zip(pile.photos, answers, labels, strict=True)
    )
    is_doubted, found = np.array([one.is_doubtful for one in outcomes]), 0
    for _ in range(QUESTIONS):
        (index,) = pile.suggest()
        pile.label(index, truth[index])
        found += is_wrong[index]
    return [is_wrong.sum(), (is_wrong & is_doubted).sum(), (~is_wrong & is_doubted).sum(), found]


def main() -> None:
    options = parser_for_sets(__doc__, draws=2).parse_args()
    sets, covered, rng = load_sets(options, SUITE + OTHER_DOMAINS), [], np.random.default_rng(0)
    for uneven in (False, True):
        header("Uneven piles" if uneven else "Even piles", "Photos", "Our answers", "Least certain first", "Ratio")
        ratios = []
        for data in sets:
            found = []
            for rows in (draw_pile(data, seed, uneven) for seed in range(options.draws)):
                answers, right = ours(data, rows)
                found.append([len(rows), answers, least_certain_first(data.baseline[rows], data.labels[rows])])
                covered += [coverage(right, rng)] if len(right) else []
            size, mine, theirs = np.mean(found, 0)
            ratios.append(mine / theirs)
            row(data.name, f"{size:.0f}", f"{mine:.0f}", f"{theirs:.0f}", f"{ratios[-1]:.2f}")
        row("Mean", "", "", "", f"{np.mean(ratios):.2f}")
    header("Every group named", "Mistakes", "Of those, doubted", "Right labels doubted", "Mistakes in 20 questions")
    for data in sets:
        row(
            data.name,
            *(f"{count:.0f}" for count in np.mean([named_groups(data, seed) for seed in range(options.draws)], 0)),
        )
    print(
        f"\nThe spot check's interval covers the truth {np.mean(covered):.1%} of the time, over {len(covered)} piles."
    )


if __name__ == "__main__":
    main()
