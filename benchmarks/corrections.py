"""Whether each correction leaves fewer wrong photos.

A simulated user puts wrong answers right, chosen at random. The pile is a set's whole part, and a corrected photo
counts as wrong if the classifier still gets it wrong.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from benchmarks.common import OTHER_DOMAINS, SUITE, header, row
from benchmarks.sets import DataSet, load_sets, parser_for_sets

STEPS = (0, 1, 2, 5, 10, 40)


def corrected(data: DataSet, given: Tensor, refine: bool, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """After each of STEPS corrections: which photos of the pile are wrong, and which have been corrected."""
    pile, generator = torch.arange(data.fixed, len(data.labels)), torch.Generator().manual_seed(seed)
    is_wrong, is_taught = torch.zeros(2, len(pile), dtype=torch.bool)
    taught = pile[:0]
    for count in STEPS:
        waiting = (is_wrong & ~is_taught).nonzero()[:, 0]
        chosen = waiting[torch.randperm(len(waiting), generator=generator)[: count - len(taught)]]
        is_taught, taught = is_taught.index_fill(0, chosen, True), torch.cat([taught, pile[chosen]])
        if len(chosen) or not count:
            model = data.fit(torch.cat([given, taught]), every_name=True)
            is_wrong = data.scores(model, pile, refine).logits.argmax(1) != data.labels[pile]
        yield is_wrong, is_taught


def from_names(sets: list[DataSet], draws: int) -> None:
    steps = ", ".join(map(str, STEPS))
    header("From names", "Photos", f"Wrong after {steps} corrections", "With `refine`")
    for data in sets:
        cells = []
        for refine in (False, True):
            runs = (corrected(data, torch.arange(0), refine, seed) for seed in range(draws))
            wrong = torch.tensor([[float(is_wrong.sum()) for is_wrong, _ in run] for run in runs]).mean(0)
            has_risen = [False, *(wrong.diff() > 0).tolist()]
            cells.append(
                ", ".join(f"**{n:.1f}**" if up else f"{n:.1f}" for n, up in zip(wrong, has_risen, strict=True))
            )
        row(data.name, len(data.labels) - data.fixed, *cells)


def from_catalogue(data: DataSet, draws: int) -> None:
    header("`catalogue` from its pictures: accuracy in % on the photos that were not corrected", *STEPS)
    for refine in (False, True):
        runs = (corrected(data, torch.arange(data.fixed), refine, seed) for seed in range(draws))
        errors = torch.tensor([[is_wrong[~is_taught].float().mean() for is_wrong, is_taught in run] for run in runs])
        row("with `refine`" if refine else "without", *(f"{100 * (1 - error):.1f}" for error in errors.mean(0)))


def main() -> None:
    options = parser_for_sets(__doc__, draws=8).parse_args()
    sets = load_sets(options, SUITE + OTHER_DOMAINS)
    from_names(sets, options.draws)
    for data in sets:
        if data.fixed:
            from_catalogue(data, options.draws)


if __name__ == "__main__":
    main()
