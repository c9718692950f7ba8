"""Any metric behind one interface, as the classifier and evaluation use it."""

from collections.abc import Mapping
from typing import Any

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.method import Method
from fewshot.matching.names import CROP_METRICS, DEFAULT_TOP_M, check_metric
from fewshot.simplex.metrics import CropMethod
from fewshot.simplex.settings import SimplexSettings


def make_method(
    encoder: Encoder, metric: str, top_m: int = DEFAULT_TOP_M, simplex: Mapping[str, Any] | None = None
) -> Method:
    """`simplex` changes the encoder's `SimplexSettings`, for the metrics that use crops."""
    check_metric(metric)
    if metric in CROP_METRICS:
        return CropMethod(encoder, metric, SimplexSettings.for_encoder(encoder.card.tuning, **simplex or {}))
    return Method(encoder, metric, top_m)
