"""Write an encoder's simplex threshold, calibration and accuracy into its checkpoint, from validation classes."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from benchmarks.common import SUITE, arguments, load_part, present, ship
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.method import Method
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.evaluation.calibrating import LabelledSets, calibrate_means, fit_calibration
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.scoring import episode_accuracies
from fewshot.matching.calibration import TABLE
from fewshot.matching.names import CROP_METRICS, DEFAULT_METRIC, SET_METRICS
from fewshot.methods import make_method
from fewshot.simplex.objects import error_ratios, stream_scenes
from fewshot.simplex.settings import SimplexSettings

SINGLE = 0.85  # the share of plain Caltech photos that should get one object

# Chosen on the validation classes of the suite and of pairs, and on every other photo of scenes.
WINDOWS = {"real_crops": False, "overlap": 0.05, "sharpen": True, "whole": True, "mix": 0.6}

REAL_CROPS = {"crops": 48, "mix": 0.05}  # on miniImageNet's validation classes, any more of a vertex costs accuracy


def simplex_settings(encoder: Encoder, data: Path, per_class: int) -> dict[str, Any]:
    base: dict[str, Any] = dict(WINDOWS if encoder.network.reads_regions else REAL_CROPS)
    eager = replace(SimplexSettings(**base), threshold=1, sharpen=False)
    photos, _ = load_part(data, "caltech", "val", per_class)
    scenes = [scene for scene in stream_scenes(encoder, photos, eager) if not isinstance(scene, Exception)]
    floor = round(2.5 * float(np.median([scene.errors[0] for scene in scenes])), 2)
    ratios = [error_ratios(scene.errors, floor)[0] if len(scene.objects) > 1 else 1 for scene in scenes]
    return base | {"floor": floor, "threshold": round(float(np.quantile(ratios, SINGLE)), 3)}


def accuracy(method: Method, features: Tensor, labels: Tensor) -> float:
    episodes = draw_episodes(labels, 5, int(labels.bincount().min()), 2000)
    return round(float(episode_accuracies(method, features, episodes, 1).mean()), 4)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--per-class", type=int, default=24, help="images a class, for the set metrics")
    parser.add_argument("--crop-per-class", type=int, default=8, help="images a class, for what needs crops")
    parser.add_argument("--calibrate-crops", action="store_true", help="else they borrow concat's calibration")
    options = parser.parse_args()
    encoder = load_encoder(options.encoder)
    encoder.card.tuning["simplex"] = simplex_settings(encoder, options.data, options.crop_per_class)
    names, table = present(options.data, SUITE, "val"), dict[str, Any]()
    for metric in [*SET_METRICS, *(CROP_METRICS if options.calibrate_crops else ())]:
        method, sets = make_method(encoder, metric), []
        for name in names:
            per_class = options.crop_per_class if metric in CROP_METRICS else options.per_class
            photos, labels = load_part(options.data, name, "val", per_class, 30)
            sets.append(LabelledSets(method.describe(photos), labels))
        table[metric] = asdict(fit_calibration(method, sets))
        if metric == DEFAULT_METRIC:
            table |= calibrate_means(encoder, sets)
            shares = {name: accuracy(method, *data) for name, data in zip(names, sets, strict=True)}
            encoder.card.accuracy["validation_sets"] = {"way": 5, "shot": 1, "metric": metric, **shares}
    encoder.card.tuning[TABLE] = table
    ship(options.encoder, encoder.checkpoint)


if __name__ == "__main__":
    main()
