"""Results as tables and as JSON. Accuracies are fractions; differences are from the first result."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from fewshot.evaluation import findings
from fewshot.evaluation.estimates import Estimate
from fewshot.evaluation.run import Episodes, Result
from fewshot.storage.records import dump_record

Table = tuple[Sequence[str], list[Sequence[object]]]  # columns, rows


def summary_table(episodes: Episodes, results: list[Result]) -> Table:
    records = [_summary(result, results[0]) | asdict(episodes.plan) | _wider(result, results[0]) for result in results]
    return list(records[0]), [list(record.values()) for record in records]


def class_table(episodes: Episodes, results: list[Result]) -> Table:
    rows: list[Sequence[object]] = [
        (result.encoder, result.metric + str(result.extras), label, *_figures(accuracy).values(), count)
        for result in results
        for label, (accuracy, count) in findings.class_accuracies(episodes, result).items()
    ]
    return ("encoder", "metric", "class", "accuracy", "ci95", "episodes"), rows


def episode_table(episodes: Episodes, results: list[Result]) -> Table:
    columns = (result.accuracies.round(decimals=6).tolist() for result in results)
    rows: list[Sequence[object]] = list(zip(range(1, episodes.plan.episodes + 1), *columns, strict=True))
    return ("episode", *(result.name for result in results)), rows


def to_json(episodes: Episodes, results: list[Result]) -> str:
    fields = {
        **asdict(episodes.plan),
        "images": len(episodes.targets),
        "classes": episodes.classes,
        "passed_over": episodes.data.problems,
        "results": [
            _summary(result, results[0]) | _wider(result, results[0]) | _details(episodes, result) for result in results
        ],
    }
    return dump_record("evaluation", 1, fields)


def _figures(estimate: Estimate, mean: str = "accuracy", interval: str = "ci95") -> dict[str, float | None]:
    return {mean: round(estimate.mean, 6), interval: estimate.interval and round(estimate.interval, 6)}


def _summary(result: Result, first: Result) -> dict[str, Any]:
    return {
        "encoder": result.encoder,
        "metric": result.metric,
        "top_m": result.top_m if result.metric == "top-m" else None,
        **_figures(result.accuracy),
        **_figures(result.minus(first), "difference", "difference_ci95"),
    }


def _wider(result: Result, first: Result) -> dict[str, Any]:
    intervals = {"ci95_images": result.overall(), "difference_ci95_images": result.overall(first)}
    rounded = {name: round(estimate.interval or 0, 6) for name, estimate in intervals.items()}
    return rounded | asdict(result.extras) | {"classes_trained_on": len(result.seen)}


def _details(episodes: Episodes, result: Result) -> dict[str, Any]:
    def named(finding: findings.Mistake | findings.Harm) -> dict[str, Any]:
        photo, label = episodes.data.photos[finding.image], episodes.data.labels[finding.image]
        return finding._asdict() | {"image": photo.name, "class": label, "episode": finding.episode + 1}

    per_class, study = findings.class_accuracies(episodes, result), result.study
    few = len(episodes.classes) <= findings.MAX_CONFUSION
    return {
        "per_class": {label: _figures(one) | {"episodes": count} for label, (one, count) in per_class.items()},
        "confusion": findings.confusion(episodes, result, episodes.classes).tolist() if few else None,
        "mistakes": list(map(named, findings.mistakes(episodes, result))),
        "harmful_examples": list(map(named, findings.harmful_examples(episodes, result))),
        "mappers": study
        and {
            "names": study.names,
            "episodes": study.episodes,
            "top_m": [{"m": m, **_figures(one)} for m, one in enumerate(study.top_m, 1)],
            "matches": study.matches.double().round(decimals=6).tolist(),
        },
    }
