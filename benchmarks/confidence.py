"""Whether confidence means what it says, and how well "none of these" tells members from strangers."""

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from benchmarks.common import (
    OTHER_DOMAINS,
    SUITE,
    arguments,
    baseline_features,
    header,
    judged_episodes,
    load_part,
    present,
    row,
)
from fewshot import load_encoder
from fewshot.encoders.method import Method
from fewshot.evaluation.drawing import draw_episodes
from fewshot.matching.names import SET_METRICS
from fewshot.methods import make_method

SIZES = ((2, 1), (5, 1), (20, 1), (2, 5), (5, 5), (20, 5))  # classes, examples
Encoded = dict[str, tuple[Tensor, Tensor]]


def calibration_error(answers: Tensor) -> float:
    """The expected calibration error of [answers, (confidence, right)], over 15 equal bins."""
    confidence, right = answers.unbind(1)
    gaps = torch.zeros(15).index_add(0, (confidence * 15).long().clamp(max=14), confidence - right)
    return float(gaps.abs().sum() / len(answers))


def answers(method: Method, features: Tensor, labels: Tensor, way: int, shot: int, refine: bool = False) -> Tensor:
    """About 6,000 of (confidence, right). A set with fewer classes or images gives what it has."""
    way, each = min(way, int(labels.max()) + 1), min(15 if refine else 3, int(labels.bincount().min()) - shot)
    drawn, truth = (
        draw_episodes(labels, way, shot + each, 6000 // (way * each)),
        torch.arange(way).repeat_interleave(each),
    )
    results = []
    for judge, queries in judged_episodes(method, features, drawn, shot):
        verdicts = judge.verdicts(queries)
        verdicts = judge.refined(verdicts, judge.condense(queries)) if refine else verdicts
        confidence, label = verdicts.logits.softmax(-1).max(-1)
        results.append(torch.stack([confidence, (label == truth).float()], -1).flatten(0, 1))
    return torch.cat(results)


def rejection(method: Method, sets: Encoded, name: str, baseline: Tensor, shot: int, episodes: int) -> list[float]:
    """Members kept, other sets' images refused, and the AUROC against a sixth class: ours and the baseline's."""
    (features, labels), generator = sets[name], torch.Generator().manual_seed(0)
    others = [other for key, (other, _) in sets.items() if key != name and key in SUITE]
    strangers = torch.cat([other[torch.randperm(len(other), generator=generator)[:200]] for other in others])
    drawn = draw_episodes(labels, min(6, int(labels.max()) + 1), shot + 10, episodes)
    members, unseen = drawn[:, :-1], drawn[:, -1, shot:]
    kept, refused, standings, done = [], [], [], 0
    for judge, queries in judged_episodes(method, features, members, shot):
        own, sixth = judge.verdicts(queries), judge.verdicts(features[unseen[done : done + len(queries)]])
        outside = judge.verdicts(strangers[torch.randint(len(strangers), (len(queries), 25), generator=generator)])
        kept.append(judge.known(own))
        refused.append(~judge.known(outside))
        standings.append(torch.cat([own.standing, sixth.standing], 1))
        done += len(queries)
    centres = torch.nn.functional.normalize(baseline[members[..., :shot]].mean(2), dim=-1)
    nearest = (baseline[torch.cat([members[..., shot:].flatten(1), unseen], 1)] @ centres.mT).amax(-1)
    is_member = (torch.arange(nearest.shape[1]) < nearest.shape[1] - 10).repeat(episodes)
    areas = [roc_auc_score(is_member, values.flatten()) for values in (torch.cat(standings), nearest)]
    return [float(torch.cat(kept).float().mean()), float(torch.cat(refused).float().mean()), *areas]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoder", default="dinov2-s")
    parser.add_argument("--part", default="test")
    parser.add_argument("--metrics", nargs="+", default=list(SET_METRICS))
    parser.add_argument("--per-class", type=int, default=60)
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--brief", action="store_true", help="only the calibration over the suite")
    options = parser.parse_args()
    encoder = load_encoder(options.encoder)
    names = present(options.data, SUITE + (() if options.brief else OTHER_DOMAINS), options.part)
    parts = {name: load_part(options.data, name, options.part, options.per_class) for name in names}

    def encoded(method: Method) -> Encoded:
        return {name: (method.describe(photos), labels) for name, (photos, labels) in parts.items()}

    def pooled(method: Method, sets: Encoded, chosen: list[str], refine: bool = False) -> list[str]:
        together = (torch.cat([answers(method, *sets[name], *size, refine) for name in chosen]) for size in SIZES)
        return [f"{calibration_error(each):.3f}" for each in together]

    suite = [name for name in names if name in SUITE]
    header(f"Calibration error, {options.encoder}", *(f"{way}-way {shot}-shot" for way, shot in SIZES))
    for metric in options.metrics:
        method = make_method(encoder, metric)
        row(f"suite, {metric}", *pooled(method, encoded(method), suite))
    if options.brief:
        return
    method = make_method(encoder, "sum-min")
    sets = encoded(method)
    row("suite, sum-min with `refine`", *pooled(method, sets, suite, refine=True))
    for name in names:
        row(f"{name} alone, sum-min", *pooled(method, sets, [name]))

    header("None of these, 5-way 1-shot", "Members kept", "Other sets refused", "AUROC, unseen classes", "Baseline's")
    results = {}
    for name in names:
        results[name] = rejection(method, sets, name, baseline_features(parts[name][0])[:, 0], 1, options.episodes)
    for name, values in (*results.items(), ("Suite", torch.tensor([results[n] for n in suite]).mean(0).tolist())):
        row(name, f"{values[0]:.1%}", f"{values[1]:.1%}", f"{values[2]:.3f}", f"{values[3]:.3f}")


if __name__ == "__main__":
    main()
