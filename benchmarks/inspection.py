"""Good and faulty parts: what faulty examples add to good ones, and whether an aim is met on new photos."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import header, row
from benchmarks.sets import DataSet, load_sets, parser_for_sets
from fewshot.classifier.model import Model

GOOD_CLASS, GOOD_SHOTS, FAULTY_SHOTS, AIM = "free", 20, (0, 1, 5, 10), 0.98


def measure(data: DataSet, seed: int) -> list[list[float]]:
    """For each of FAULTY_SHOTS: the AUROC, and the shares caught and kept by default and with each aim."""
    is_good = data.labels.numpy() == [name.casefold() for name in data.names].index(GOOD_CLASS)
    order = np.random.default_rng(seed).permutation(len(is_good))
    good, faulty = order[is_good[order]], order[~is_good[order]]
    queries = np.concatenate([good[GOOD_SHOTS:], faulty[max(FAULTY_SHOTS) :]])
    photos, truth, found = [data.photos[at] for at in queries], is_good[queries], []
    for shots in FAULTY_SHOTS:
        examples = [data.photos[at] for at in (*good[:GOOD_SHOTS], *faulty[:shots])]
        figures: list[float] = []
        for aim in ({}, {"keep_good": AIM}, {"catch": AIM}):
            if "catch" in aim and shots < 3:
                figures += [np.nan, np.nan]
                continue
            model = Model(data.encoder, **aim).fit(examples, ["good"] * GOOD_SHOTS + ["faulty"] * shots)  # type: ignore[arg-type]
            passes = model.is_known(photos) & (model.predict(photos) == "good")
            if not aim:
                figures.append(roc_auc_score(truth, model.score_samples(photos)))
            figures += [100 - 100 * passes[~truth].mean(), 100 * passes[truth].mean()]
        found.append(figures)
    return found


def main() -> None:
    options = parser_for_sets(__doc__, draws=8).parse_args()
    (data,) = load_sets(options, ["tiles"])
    header("Faulty examples", "AUROC", "Caught and kept, in %", "With `keep_good=0.98`", "With `catch=0.98`")
    means = np.mean([measure(data, seed) for seed in range(options.draws)], 0)
    for shots, (auroc, *shares) in zip(FAULTY_SHOTS, means, strict=True):
        pairs = np.reshape(shares, (-1, 2))
        row(shots, f"{auroc:.3f}", *("" if np.isnan(caught) else f"{caught:.0f}, {kept:.0f}" for caught, kept in pairs))


if __name__ == "__main__":
    main()
