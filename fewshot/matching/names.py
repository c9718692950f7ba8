"""The metrics that users choose from, with a line of help each. Loads no torch."""

from fewshot.errors import check_choice

DEFAULT_METRIC = "sum-min"
DEFAULT_TOP_M = 4
SET_METRICS = {
    "sum-min": "Each of the photo's views finds its best match in the class. The best choice for most photos.",
    "match-sum": "Each view is compared only with the same view of the class.",
    "min-min": "Only the single best pair of views counts.",
    "top-m": "Like sum-min, but only the best few views count.",
    "concat": "All views are joined into one long vector, and compared once.",
}
CROP_METRICS = {
    "crop-mean": "The average of many random crops stands for the photo. Slower.",
    "simplex": "Finds up to three objects in each photo and matches the closest pair. For cluttered photos. Slower.",
}
METRICS = SET_METRICS | CROP_METRICS


def check_metric(metric: str) -> None:
    check_choice("metric", metric, METRICS)


MEAN_METRICS = ("sum-min", "match-sum", "concat")  # every mapper counts, so a regression on their mean can join in


PROTONET = "protonet"  # a control for episodes, and no metric of the classifier
