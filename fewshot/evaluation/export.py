"""Results as tables and as JSON. Accuracies are fractions; differences are from the first result."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from fewshot import __version__
from fewshot.evaluation import findings
from fewshot.evaluation.estimates import Estimate
from fewshot.evaluation.run import Episodes, Result
from fewshot.storage.records import dump_record

Table = tuple[Sequence[str], list[Sequence[object]]]  # columns, rows


def summary_table(episodes: Episodes, results: list[Result]) -> Table:
    return as_table([summary_record(result, results[0]) for result in results])


def summary_record(result: Result, first: Result | None = None) -> dict[str, Any]:
    """With no `first`, it has no differences."""
    against = first or result
    record = _summary(result, against) | asdict(result.episodes.plan) | _wider(result, against) | made_with(result)
    return {name: value for name, value in record.items() if first or not name.startswith("difference")}


def class_table(episodes: Episodes, results: list[Result]) -> Table:
    return as_table(
        [
            {
                "encoder": result.encoder,
                "metric": result.metric + result.on_mappers + str(result.extras),
                "class": label,
            }
            | _figures(accuracy)
            | {"episodes": count}
            | _ends(accuracy)
            | made_with(result)
            for result in results
            for label, (accuracy, count) in findings.class_accuracies(episodes, result).items()
        ]
    )


def as_table(records: list[dict[str, Any]]) -> Table:
    return list(records[0]), [list(record.values()) for record in records]


def made_with(result: Result) -> dict[str, str]:
    """What someone else needs to get the same figures."""
    precision, weights, _ = result.provenance or ("", "", None)
    return {"fewshot_version": __version__, "precision": precision, "weights_sha256": weights}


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
            _summary(result, results[0]) | _wider(result, results[0]) | made_with(result) | _details(episodes, result)
            for result in results
        ],
    }
    return dump_record("evaluation", 1, fields)


def _figures(estimate: Estimate, mean: str = "accuracy", interval: str = "ci95") -> dict[str, float | None]:
    return {mean: round(estimate.mean, 6), interval: estimate.interval and round(estimate.interval, 6)}


def _ends(estimate: Estimate) -> dict[str, float]:
    low, high = estimate.bounds()
    return {"accuracy_low": round(low, 6), "accuracy_high": round(high, 6)}


def _summary(result: Result, first: Result) -> dict[str, Any]:
    return {
        "encoder": result.encoder,
        "metric": result.metric + result.on_mappers,
        "top_m": result.top_m if result.metric == "top-m" else None,
        **_figures(result.accuracy),
        **_figures(result.minus(first), "difference", "difference_ci95"),
    }


def _wider(result: Result, first: Result) -> dict[str, Any]:
    intervals = {"ci95_images": result.overall(), "difference_ci95_images": result.overall(first)}
    rounded = {name: round(estimate.interval or 0, 6) for name, estimate in intervals.items()}
    return rounded | asdict(result.extras) | {"classes_trained_on": len(result.seen)} | _ends(result.overall())


def _details(episodes: Episodes, result: Result) -> dict[str, Any]:
    def named(finding: findings.Mistake | findings.Harm) -> dict[str, Any]:
        photo, label = episodes.data.photos[finding.image], episodes.data.labels[finding.image]
        return finding._asdict() | {"image": photo.name, "class": label, "episode": finding.episode + 1}

    per_class, study = findings.class_accuracies(episodes, result), result.study
    few = len(episodes.classes) <= findings.MAX_CONFUSION
    return {
        "per_class": {
            label: _figures(one) | {"episodes": count} | _ends(one) for label, (one, count) in per_class.items()
        },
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
