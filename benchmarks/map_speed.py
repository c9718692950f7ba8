"""How quick and how true a map of encoded images is: python -m benchmarks.map_speed DATA"""

import time

from sklearn.manifold import trustworthiness

import fewshot
from benchmarks.common import arguments, header, row
from fewshot.explain.points import as_task, spread, task_points
from fewshot.explain.projection import LAYOUTS, layout
from fewshot.splits import read_dataset


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[1_000, 5_000])
    options = parser.parse_args()
    data, encoder = read_dataset(options.data / "miniimagenet")["test"], fewshot.load_encoder("dinov2-s")
    header("Images", "Step", "Seconds", "Trustworthiness, 10 neighbours")
    for count in options.images:
        sample = data.take(spread(data.labels, count))
        encoder.encode(sample.photos)
        task = as_task(sample, 1)
        start = time.perf_counter()
        found = task_points(fewshot.Classifier.from_task(task, encoder), task)
        row(f"{count:,}", "Distances", f"{time.perf_counter() - start:.2f}", "")
        for kind in LAYOUTS:
            start = time.perf_counter()
            places = layout(found.distances, kind)
            took = time.perf_counter() - start
            trust = trustworthiness(found.distances.numpy(), places, n_neighbors=10, metric="precomputed")
            row(f"{count:,}", kind, f"{took:.2f}", f"{trust:.3f}")


if __name__ == "__main__":
    main()
