"""Whether confidence means what it says, and how well "none of these" refuses."""

import torch
from torch import Tensor

from benchmarks.common import OTHER_DOMAINS, SUITE, header, row
from benchmarks.sets import DataSet, load_sets, parser_for_sets

SURE = 0.99


def calibration_error(answers: Tensor) -> float:
    """The expected calibration error of [answers, (confidence, right)], over 15 equal bins."""
    confidence, right = answers.unbind(1)
    gaps = torch.zeros(15).index_add(0, (confidence * 15).long().clamp(max=14), confidence - right)
    return float(gaps.abs().sum() / len(answers))


def calibration(data: DataSet, shot: int, draws: int) -> list[str]:
    """Without and with `refine`: the calibration error, and the share of the surest answers that are wrong."""
    answers: tuple[list[Tensor], ...] = [], []
    for examples, queries in data.draws(shot, draws if shot else 1):
        model = data.fit(examples, every_name=True)
        for refine in (False, True):
            confidence, label = data.scores(model, queries, refine).logits.softmax(1).max(1)
            answers[refine].append(torch.stack([confidence, (label == data.labels[queries]).float()], 1))
    cells = []
    for each in map(torch.cat, answers):
        sure = each[each[:, 0] > SURE, 1]
        cells.append(f"{calibration_error(each):.2f}; " + (f"{100 - 100 * sure.mean():.1f}%" if len(sure) else "none"))
    return cells


def rejection(data: DataSet, shot: int, draws: int, refine: bool) -> str:
    """With half of the classes listed: members kept and others refused, then others refused where 90% are kept."""
    found = []
    for examples, members in data.draws(shot, draws, max(len(data.names) // 2, 2)):
        model, others = data.fit(examples), (~torch.isin(data.labels, data.labels[examples])).nonzero()[:, 0]
        scores = data.scores(model, torch.cat([members, others[others >= data.fixed]]), refine)
        (kept, let_in), (own, other) = (one.tensor_split([len(members)]) for one in (scores.known, scores.score))
        found.append([one.float().mean() for one in (kept, ~let_in, other < own.quantile(0.1))])
    return ", ".join(f"{100 * share:.0f}" for share in torch.tensor(found).mean(0))


def main() -> None:
    options = parser_for_sets(__doc__, draws=6).parse_args()
    sets = load_sets(options, SUITE + OTHER_DOMAINS)
    header("Error; wrong at over 99%", "Names", "`refine`", "1 a class", "`refine`", "5 a class", "`refine`")
    for data in sets:
        row(data.name, *(cell for shot in (0, 1, 5) for cell in calibration(data, shot, options.draws)))
    header("In %: kept, refused, refused at 90% kept", "1 a class", "`refine`", "5 a class", "`refine`")
    for data in sets:
        row(data.name, *(rejection(data, shot, options.draws, refine) for shot in (1, 5) for refine in (False, True)))


if __name__ == "__main__":
    main()
