"""The papers' tables that can be rebuilt without training, with their published figures. Loads torch only to run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from fewshot.data.labelled import Labelled
from fewshot.evaluation.plan import Plan
from fewshot.matching.names import PROTONET

if TYPE_CHECKING:
    from fewshot.encoders.encoder import Encoder
    from fewshot.evaluation.run import Result, Stage


class Row(NamedTuple):
    label: str
    metric: str
    published: Mapping[str, tuple[float, ...]]  # by encoder: with one example, and with five
    top_m: int = 1
    mappers: tuple[int, ...] = ()
    lam: float | None = None  # with it, only the images that then have one object are used


class Table(NamedTuple):
    title: str
    data: str  # what the paper measured on
    gap: str  # why ours may differ
    rows: tuple[Row, ...]

    def published(self, row: Row, encoder: str, shot: int) -> tuple[str, float | None]:
        """The paper's network, which is `encoder` if the table has that, and its figure for the row, if any."""
        networks = [name for one in self.rows for name in one.published]
        source = encoder if encoder in networks else networks[0]
        return source, dict(zip((1, 5), row.published.get(source, ()), strict=False)).get(shot)


SMALL, MIDDLE, LARGE = "setfeat4-64", "setfeat4-512", "setfeat12"
_ONE_SET_OF_WEIGHTS = "The paper trains a network for each row. Here one set of weights serves them all"

SETFEAT_TABLES = (
    Table(
        "The set metrics against one vector",
        "miniImageNet's test classes",
        f"{_ONE_SET_OF_WEIGHTS}. They were trained for a shorter time, on images that were already 84 px, and each "
        "mapper is centred. The ProtoNet row uses the same blocks, averaged, and was not trained as one.",
        (
            Row("ProtoNet", PROTONET, {SMALL: (49.42, 68.20), MIDDLE: (53.52, 73.34)}),
            Row("match-sum", "match-sum", {SMALL: (55.74, 72.18), MIDDLE: (56.50, 72.69), LARGE: (67.41, 81.79)}),
            Row("min-min", "min-min", {SMALL: (56.22, 72.70), MIDDLE: (58.57, 73.46), LARGE: (67.88, 82.07)}),
            Row("sum-min", "sum-min", {SMALL: (57.18, 73.67), MIDDLE: (59.10, 74.97), LARGE: (68.32, 82.71)}),
        ),
    ),
    Table(
        "Where the mappers sit, and sets against one long vector",
        "miniImageNet's validation classes",
        f"{_ONE_SET_OF_WEIGHTS}, so a layout is a choice among its ten mappers. "
        "Four stand in for the paper's ten on the last block. To train a layout, use the Train page.",
        (
            Row(
                "One after each block", "sum-min", {SMALL: (51.11, 69.41), MIDDLE: (53.57, 71.60)}, mappers=(1, 2, 4, 7)
            ),
            Row("Last block only", "sum-min", {SMALL: (52.90, 69.49), MIDDLE: (55.36, 71.59)}, mappers=(7, 8, 9, 10)),
            Row("1-2-3-4, joined into one vector", "concat", {SMALL: (53.56, 71.82)}),
            Row("1-2-3-4, as a set", "sum-min", {SMALL: (54.71, 71.35), MIDDLE: (58.74, 75.30)}),
        ),
    ),
    Table(
        "How many mappers should count",
        "CUB",
        "The paper's network was trained on birds, and ours on miniImageNet. Compare the rise, and not the level.",
        tuple(
            Row(f"top-{m}", "top-m", {SMALL: figures}, m)
            for m, figures in {
                1: (70.15, 84.94),
                2: (70.84, 85.30),
                4: (70.34, 85.95),
                8: (71.47, 86.88),
                10: (72.09, 87.05),
            }.items()
        ),
    ),
)
SIMPLEX_TABLES = (
    Table(
        "Vertices against the mean of the crops",
        "miniImageNet's test classes",
        "The paper has a stronger ResNet12 of its own, more crops, and 100,000 episodes. Its gain is 0.13 points, "
        "which fewer episodes can't show.",
        (Row("crop-mean", "crop-mean", {LARGE: (70.77,)}), Row("simplex", "simplex", {LARGE: (70.90,)})),
    ),
    Table(
        "Only the images with one object, against λ",
        "miniImageNet's test classes",
        "The paper draws this as a curve: accuracy is highest where few images pass, and falls to that of all images "
        "as λ grows. Each row draws its own episodes, from the images that pass.",
        tuple(Row(f"λ = {lam}", "crop-mean", {LARGE: ()}, lam=lam) for lam in (0.0, 0.05, 0.2, 0.5)),
    ),
)


class Rebuilt(NamedTuple):
    row: Row
    images: int  # that it could draw from
    result: "Result | None"  # None where they are too few


def rebuild(table: Table, encoder: "Encoder", data: Labelled, plan: Plan, stage: "Stage") -> Iterator[Rebuilt]:
    """Row by row. Where some rows use only a part of the images, all get as many classes as the smallest part has."""
    from fewshot.evaluation.run import Episodes, evaluate
    from fewshot.evaluation.variants import evaluated_method, with_one_object_at

    parts = [data] * len(table.rows)
    if lams := [row.lam for row in table.rows if row.lam is not None]:
        with stage("Counting objects") as progress:
            parts = with_one_object_at(data, encoder, lams, progress)
    classes = [sum(size > plan.shot for size in Counter(part.labels).values()) for part in parts]
    way = min(count for count in (plan.way, *classes) if count > 1)
    for row, part, count in zip(table.rows, parts, classes, strict=True):
        if count < way:
            yield Rebuilt(row, len(part.photos), None)
            continue
        fitting = Plan.for_data(part, plan.shot, plan.episodes, plan.seed, way)
        method = evaluated_method(encoder, row.metric, row.top_m, None, row.mappers)
        (result,) = evaluate(Episodes(fitting.fit(part, True), fitting), [(encoder.name, method)], False, stage)
        yield Rebuilt(row, len(part.photos), result)


def records(table: Table, rows: Iterable[Rebuilt]) -> list[dict[str, Any]]:
    """For a CSV file: each row that has a result, with the paper's figure as a fraction."""
    from fewshot.evaluation import export

    found = []
    for row, images, result in rows:
        if result:
            source, figure = table.published(row, result.encoder, result.episodes.plan.shot)
            paper = {"row": row.label, "paper_network": source, "paper_accuracy": figure and round(figure / 100, 6)}
            found.append(paper | {"images": images} | export.summary_record(result))
    return found
