"""Whether confidence means what it says, how well "none of these" refuses, and tasks of good examples only."""

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from benchmarks.common import OTHER_DOMAINS, SUITE, header, row
from benchmarks.sets import DataSet, load_sets, parser_for_sets
from fewshot.classifier.model import Model


def calibration_error(answers: Tensor) -> float:
    """The expected calibration error of [answers, (confidence, right)], over 15 equal bins."""
    confidence, right = answers.unbind(1)
    gaps = torch.zeros(15).index_add(0, (confidence * 15).long().clamp(max=14), confidence - right)
    return float(gaps.abs().sum() / len(answers))


def calibration(data: DataSet, shot: int, draws: int) -> list[float]:
    """Without and with `refine`."""
    answers: tuple[list[Tensor], ...] = [], []
    for examples, queries in data.draws(shot, draws):
        model = data.fit(examples)
        for refine in (False, True):
            confidence, label = data.verdicts(model, queries, refine).logits.softmax(1).max(1)
            answers[refine].append(torch.stack([confidence, (label == data.labels[queries]).float()], 1))
    return [calibration_error(torch.cat(each)) for each in answers]


def rejection(data: DataSet, shot: int, draws: int) -> list[float]:
    """With half of the classes listed: members kept and others refused, then others refused where 90% are kept."""
    found = []
    for examples, members in data.draws(shot, draws, max(len(data.names) // 2, 2)):
        model, others = data.fit(examples), (~torch.isin(data.labels, data.labels[examples])).nonzero()[:, 0]
        own, other = data.verdicts(model, members), data.verdicts(model, others[others >= data.fixed])
        kept, let_in = (model.judge_.known(one, model.keep) for one in (own, other))
        found.append([one.float().mean() for one in (kept, ~let_in, other.standing < own.standing.quantile(0.1))])
    return torch.tensor(found).mean(0).tolist()


def good_only(data: DataSet, good: str, draws: int) -> list[float]:
    """From ten examples: the AUROC, good ones kept and others refused."""
    is_good, found = (data.labels == data.names.index(good)).numpy(), []
    for seed in range(draws):
        rows = np.random.default_rng(seed).permutation(is_good.nonzero()[0])[:10]
        rest = np.setdiff1d(np.arange(len(is_good)), rows)
        model, photos = (
            Model(data.encoder).fit([data.photos[at] for at in rows], [good] * 10),
            [data.photos[at] for at in rest],
        )
        known, truth = model.is_known(photos), is_good[rest]
        found.append([roc_auc_score(truth, model.score_samples(photos)), known[truth].mean(), 1 - known[~truth].mean()])
    return np.mean(found, 0).tolist()


def main() -> None:
    options = parser_for_sets(__doc__, draws=6).parse_args()
    sets = load_sets(options, SUITE + OTHER_DOMAINS)
    header("Calibration error", "1 a class", "with `refine`", "5 a class", "with `refine`")
    for data in sets:
        row(data.name, *(f"{error:.3f}" for shot in (1, 5) for error in calibration(data, shot, options.draws)))
    header("Half of the classes listed", *["Members kept", "Others refused", "Refused at 90% kept"] * 2)
    for data in sets:
        row(data.name, *(f"{share:.0%}" for shot in (1, 5) for share in rejection(data, shot, options.draws)))
    for data in sets:
        if data.name == "tiles":
            header("Ten good examples", "AUROC", "Good kept", "Faulty refused")
            row(data.name, *(f"{value:.3f}" for value in good_only(data, "Free", options.draws)))


if __name__ == "__main__":
    main()
