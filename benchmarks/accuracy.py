"""The default against the baseline, with and without `refine`, on the same episodes."""

from collections.abc import Iterator
from pathlib import Path

import torch
from easyfsl.methods import BDCSPN, PTMAP, TIM
from torch import Tensor

from benchmarks.common import (
    OTHER_DOMAINS,
    SUITE,
    arguments,
    baseline_accuracies,
    baseline_features,
    header,
    judged_episodes,
    load_part,
    mean_and_interval,
    present,
    row,
)
from fewshot import load_encoder
from fewshot.classifier.verdicts import Verdicts
from fewshot.encoders.method import Method
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.scoring import episode_accuracies
from fewshot.methods import make_method

BATCHES = {
    "balanced": (15, 15, 15, 15, 15),
    "skewed": (15, 8, 3, 2, 1),
    "one class": (15,),
    "one a class": (1, 1, 1, 1, 1),
    "one query": (1,),
}


def picked(batch: str, way: int) -> Tensor:
    """Which of an episode's 15 queries a class a batch holds."""
    return torch.cat([15 * label + torch.arange(count) for label, count in enumerate(BATCHES[batch][:way])])


def refinement(method: Method, features: Tensor, episodes: Tensor) -> Tensor:
    """Errors in per cent: [batches, 2], without and with `refine`."""
    wrong = torch.zeros(len(BATCHES), 2)
    for judge, queries in judged_episodes(method, features, episodes, 1):
        verdicts, condensed = judge.verdicts(queries), judge.condense(queries)
        for index, batch in enumerate(BATCHES):
            kept = picked(batch, episodes.shape[1])
            plain = Verdicts(*(part[:, kept] for part in verdicts))
            for column, result in enumerate((plain, judge.refined(plain, condensed[:, kept]))):
                wrong[index, column] += (result.logits.argmax(-1) != kept // 15).float().mean(1).sum()
    return 100 * wrong / len(episodes)


def rivals(features: Tensor, episodes: Tensor, batch: str) -> Iterator[float]:
    """The errors of EasyFSL's transductive methods, at their defaults, on the baseline's features."""
    way = episodes.shape[1]
    kept = picked(batch, way)
    for rival in (BDCSPN, TIM, PTMAP):
        model, wrong = rival(feature_normalization=2), 0.0
        for episode in episodes:
            model.process_support_set(features[episode[:, 0]], torch.arange(way))
            wrong += float((model(features[episode[:, 1:].flatten()[kept]]).argmax(1) != kept // 15).float().mean())
        yield 100 * wrong / len(episodes)


def plain_table(method: Method, data: Path, names: list[str], part: str, episodes: int) -> None:
    header("Set", "Baseline, 1-shot", "Ours", "Baseline, 5-shot", "Ours")
    errors = []
    for name in names:
        photos, labels = load_part(data, name, part)
        features, results = method.describe(photos), []
        for shot in (1, 5):
            drawn = draw_episodes(labels, min(5, int(labels.max()) + 1), shot + 15, episodes)
            results += [baseline_accuracies(photos, drawn, shot), episode_accuracies(method, features, drawn, shot)]
        row(name, *map(mean_and_interval, results))
        errors.append([1 - float(one.mean()) for one in results])
    base1, ours1, base5, ours5 = torch.tensor(errors).mean(0).tolist()
    row("Mean error ÷ baseline's", "", f"{ours1 / base1:.3f}", "", f"{ours5 / base5:.3f}")


def refine_table(method: Method, data: Path, names: list[str], part: str, episodes: int, rival_episodes: int) -> None:
    ours, base, theirs = [], [], []
    for name in names:
        photos, labels = load_part(data, name, part)
        drawn = draw_episodes(labels, min(5, int(labels.max()) + 1), 16, episodes)
        ours.append(refinement(method, method.describe(photos), drawn))
        base.append(100 * (1 - float(baseline_accuracies(photos, drawn, 1).mean())))
        vectors = baseline_features(photos)[:, 0]
        theirs.append([list(rivals(vectors, drawn[:rival_episodes], batch)) for batch in ("balanced", "skewed")])
    header("Error in %, without → with `refine`", *BATCHES)
    for name, errors in (*zip(names, ours, strict=True), ("Mean", torch.stack(ours).mean(0))):
        row(name, *(f"{before:.2f} → {after:.2f}" for before, after in errors.tolist()))
    header("Mean error ÷ baseline's", "Ours with `refine`", "BD-CSPN", "TIM", "PT-MAP")
    for index, batch in enumerate(("balanced", "skewed")):
        errors = torch.cat([torch.stack(ours)[:, index, 1:], torch.tensor(theirs)[:, index]], 1).mean(0)
        row(batch, *(f"{ratio:.3f}" for ratio in errors / torch.tensor(base).mean()))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoder", default="dinov2-s")
    parser.add_argument("--part", default="test")
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--rival-episodes", type=int, default=200, help="EasyFSL's methods run on the first of them")
    options = parser.parse_args()
    method = make_method(load_encoder(options.encoder), "sum-min")
    for group in (SUITE, OTHER_DOMAINS):
        if names := present(options.data, group, options.part):
            plain_table(method, options.data, names, options.part, options.episodes)
            refine_table(method, options.data, names, options.part, options.episodes, options.rival_episodes)


if __name__ == "__main__":
    main()
