"""The default against the baseline and the rivals, among all of a set's classes, on the same draws."""

import warnings
from typing import Any

import torch
import torch.nn.functional as F
from easyfsl.methods import BDCSPN, PTMAP
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from benchmarks.common import OTHER_DOMAINS, SUITE, header, row
from benchmarks.sets import DataSet, load_sets, parser_for_sets
from fewshot.encoders.sentences import sentence

COLUMNS = (
    "Baseline",
    "Ours",
    "Ours, no names",
    "SigLIP 2, names",
    "Logistic, DINOv2",
    "Logistic, SigLIP 2",
    "Ours, `refine`",
    "BD-CSPN",
    "PT-MAP",
)


def errors(data: DataSet, examples: Tensor, queries: Tensor) -> list[float]:
    """By COLUMNS. The batch methods are given the better of the two backbones for each draw."""
    labels, model = data.labels[examples], data.fit(examples)
    centres = F.normalize(F.one_hot(labels).float().T @ data.baseline[examples], dim=-1)
    names = data.encoder.read_text(list(map(sentence, data.names)))

    def logistic(vectors: Tensor) -> float:
        fitted = LogisticRegression(C=30, max_iter=300).fit(vectors[examples], labels)
        return data.error(torch.from_numpy(fitted.predict_proba(vectors[queries])), queries)

    def with_batch(rival: Any, vectors: Tensor) -> float:
        method = rival(feature_normalization=2)
        method.process_support_set(vectors[examples], labels)
        return data.error(method(vectors[queries]), queries)

    backbones = data.baseline, data.meanings
    return [
        data.error(data.baseline[queries] @ centres.T, queries),
        data.model_error(model, queries),
        data.model_error(data.fit(examples, use_names=False), queries),
        data.error(data.meanings[queries] @ names.T, queries),
        *map(logistic, backbones),
        data.model_error(model, queries, refine=True),
        *(min(with_batch(rival, vectors) for vectors in backbones) for rival in (BDCSPN, PTMAP)),
    ]


def main() -> None:
    warnings.filterwarnings("ignore", "The number of unique classes")  # one example a class is meant
    options = parser_for_sets(__doc__, draws=6).parse_args()
    for group in (SUITE, OTHER_DOMAINS):
        sets = load_sets(options, group)
        for shot in (1, 5, 10):
            header(f"Error in %, {shot} a class", *COLUMNS)
            ratios = []
            for data in sets:
                mean = torch.tensor([errors(data, *drawn) for drawn in data.draws(shot, options.draws)]).mean(0)
                row(data.name, *(f"{error:.1f}" for error in mean))
                ratios.append(mean / mean[0])
            row("Mean of error ÷ baseline's", *(f"{ratio:.2f}" for ratio in torch.stack(ratios).mean(0)))


if __name__ == "__main__":
    main()
