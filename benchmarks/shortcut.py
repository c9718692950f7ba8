"""What the default's two savings cost: int8 and the shortcut, against floats with both backbones on every photo."""

import numpy as np
import torch

from benchmarks.common import OTHER_DOMAINS, SUITE, header, row
from benchmarks.sets import DataSet, load_sets, parser_for_sets
from fewshot.classifier.shortcut import Shortcut
from fewshot.encoders.loading import load_encoder
from fewshot.runtime.precision import pick_floats


def compare(data: DataSet, floats: DataSet, examples: torch.Tensor, queries: torch.Tensor) -> list[float]:
    model, half = data.fit(examples), data.fit(examples[data.labels[examples] % 2 == 0])
    shortcut, wary = (Shortcut(one.class_judge_, one.examples_[:0], one.keep) for one in (model, half))
    others = queries[data.labels[queries] % 2 == 1]
    let_in = [
        half.judge_.known(one, half.keep) for one in (data.verdicts(half, others), wary.judge(data.features[others])[1])
    ]
    return [
        100 * float(shortcut.settles(data.features[queries]).float().mean()),
        floats.model_error(floats.fit(examples), queries),
        data.model_error(model, queries),
        data.error(shortcut.judge(data.features[queries])[1].logits, queries, model.classes_),
        *(100 * float((~one).float().mean()) for one in let_in),
    ]


def main() -> None:
    parser = parser_for_sets(__doc__, draws=6)
    parser.add_argument("--floats", help="the precision to compare with; by default the processor's own")
    options = parser.parse_args()
    sets = load_sets(options, (*SUITE, *OTHER_DOMAINS))
    exact = load_encoder(precision=options.floats or pick_floats(sets[0].encoder.device))
    pairs = [(data, DataSet(options.data, data.name, options.part, exact)) for data in sets]
    for shot in (1, 5):
        errors = f"Error, {exact.precision}", sets[0].encoder.precision, "With the shortcut"
        header(f"In %, {shot} a class", "Settled early", *errors, "Strangers refused", "With the shortcut")
        rows = [np.mean([compare(*pair, *draw) for draw in pair[0].draws(shot, options.draws)], 0) for pair in pairs]
        for name, values in zip([*(data.name for data in sets), "Mean"], [*rows, np.mean(rows, 0)], strict=True):
            row(name, f"{values[0]:.0f}", *(f"{value:.1f}" for value in values[1:]))


if __name__ == "__main__":
    main()
