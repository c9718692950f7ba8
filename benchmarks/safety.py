"""Whether names and `refine` ever do harm, and what names give alone."""

import random

import torch
from torch import Tensor

from benchmarks.common import OTHER_DOMAINS, SUITE, header, row
from benchmarks.sets import DataSet, load_sets, parser_for_sets
from fewshot.encoders.sentences import sentence

BATCHES = ("balanced", "skewed", "one class", "half absent")


def batch(kind: str, labels: Tensor, seed: int) -> Tensor:
    """Which of the queries it holds. In a skewed one, the class of rank r keeps 1 / r of its photos."""
    generator = torch.Generator().manual_seed(seed)
    present = labels.unique()
    ranks = torch.zeros(int(labels.max()) + 1).index_put(
        (present,), torch.randperm(len(present), generator=generator).float()
    )[labels]
    shares = torch.ones_like(ranks), 1 / (1 + ranks), ranks == 0, ranks < len(present) / 2
    return torch.rand(len(labels), generator=generator) < shares[BATCHES.index(kind)]


def refine_table(sets: list[DataSet], shot: int, draws: int) -> None:
    header(f"Error in %, without → with `refine`, {shot} a class", *BATCHES)
    ratios = []
    for data in sets:
        found: dict[str, list[list[float]]] = {kind: [] for kind in BATCHES}
        for seed, (examples, queries) in enumerate(data.draws(shot, draws)):
            model = data.fit(examples)
            for kind in BATCHES:
                for again in range(5 if kind == "one class" else 1):
                    rows = queries[batch(kind, data.labels[queries], 10 * seed + again)]
                    found[kind].append([data.model_error(model, rows, refine) for refine in (False, True)])
        means = torch.stack([torch.tensor(each).mean(0) for each in found.values()])
        row(data.name, *(f"{before:.1f} → {after:.1f}" for before, after in means))
        ratios += [means[:, 1] / means[:, 0].clamp(min=0.01)] * (data.name in SUITE)
    row("Suite, mean of with ÷ without", *(f"{ratio:.2f}" for ratio in torch.stack(ratios).mean(0)))


def names_table(sets: list[DataSet], draws: int) -> None:
    header("Suite, error in % with one example", "No names", "Shuffled names", "Names like IMG_4411")
    for classes in (2, None):
        errors = []
        for data in sets:
            for seed, (examples, queries) in enumerate(data.draws(1, draws * (5 if classes else 1), classes)):
                used, shuffled = data.labels[examples].tolist(), list(data.names)
                order = random.Random(seed).sample(used, len(used))
                for label, other in zip(order, order[1:] + order[:1], strict=True):
                    shuffled[label] = data.names[other]
                codes = [f"IMG_{4411 + 7 * label}" for label in range(len(data.names))]
                models = data.fit(examples, use_names=False), data.fit(examples, shuffled), data.fit(examples, codes)
                errors.append([data.model_error(model, queries) for model in models])
        row(f"{classes or 'all'} classes", *(f"{error:.2f}" for error in torch.tensor(errors).mean(0)))


def names_alone(sets: list[DataSet]) -> None:
    header("Error in %, names alone", "SigLIP 2", "Ours", "Ours, `refine`")
    errors = []
    for data in sets:
        rows, model = torch.arange(data.fixed, len(data.labels)), data.fit(torch.arange(0), every_name=True)
        theirs = data.error(data.meanings[rows] @ data.encoder.read_text(list(map(sentence, data.names))).T, rows)
        errors.append([theirs, data.model_error(model, rows), data.model_error(model, rows, refine=True)])
        row(data.name, *(f"{error:.1f}" for error in errors[-1]))
    row("Mean", *(f"{error:.1f}" for error in torch.tensor(errors).mean(0)))


def main() -> None:
    options = parser_for_sets(__doc__, draws=4).parse_args()
    sets = load_sets(options, SUITE + OTHER_DOMAINS)
    names_alone(sets)
    for shot in (1, 5):
        refine_table(sets, shot, options.draws)
    names_table([data for data in sets if data.name in SUITE], options.draws)


if __name__ == "__main__":
    main()
