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
    records = []
    for result in results:
        which = {"encoder": result.encoder, "metric": result.metric + result.on_mappers + str(result.extras)}
        for label, figures in _per_class(episodes, result).items():
            records.append(which | {"class": label} | figures | made_with(result))
    return as_table(records)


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


def _per_class(episodes: Episodes, result: Result) -> dict[str, dict[str, Any]]:
    accuracies = findings.class_accuracies(episodes, result)
    return {label: _figures(one) | {"episodes": count} | _ends(one) for label, (one, count) in accuracies.items()}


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

    study = result.study
    few = len(episodes.classes) <= findings.MAX_CONFUSION
    return {
        "per_class": _per_class(episodes, result),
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
