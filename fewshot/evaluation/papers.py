"""The papers' tables that can be rebuilt without training, with their published figures. Loads torch only to run."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from fewshot.data.labelled import Labelled
from fewshot.evaluation.plan import Plan
from fewshot.matching.names import PROTONET

if TYPE_CHECKING:
    from fewshot.encoders.encoder import Encoder
    from fewshot.evaluation.estimates import Estimate
    from fewshot.evaluation.run import Stage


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

    @property
    def encoders(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.published))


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
        f"{_ONE_SET_OF_WEIGHTS}, so a layout is a choice among its ten mappers, which each keep a part of the others. "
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


def rebuild(
    table: Table, encoder: "Encoder", data: Labelled, plan: Plan, stage: "Stage"
) -> "Iterator[tuple[Row, int, Estimate | None]]":
    """Each row with its number of images and its accuracy, or None where too few images pass."""
    from fewshot.evaluation.run import Episodes, evaluate
    from fewshot.evaluation.variants import evaluated_method, with_one_object

    for row in table.rows:
        simplex: dict[str, Any] = {} if row.lam is None else {"lam": row.lam}
        with stage("Counting objects") as progress:
            passed = with_one_object(data, encoder, simplex, progress) if simplex else data
        if len(set(passed.labels) - plan.small_classes(passed).keys()) < plan.way:
            yield row, len(passed.photos), None
            continue
        method = evaluated_method(encoder, row.metric, row.top_m, simplex, row.mappers)
        (result,) = evaluate(Episodes(plan.fit(passed, True), plan), [(encoder.name, method)], False, stage)
        yield row, len(passed.photos), result.overall()
