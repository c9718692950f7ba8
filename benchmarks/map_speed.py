"""How quick and how true a map of encoded images is: python -m benchmarks.map_speed DATA"""

from sklearn.manifold import trustworthiness

import fewshot
from benchmarks.clocks import COLUMNS, clocks
from benchmarks.common import arguments, header, row
from fewshot.explain.points import as_task, spread, task_points
from fewshot.explain.projection import LAYOUTS, layout
from fewshot.splits import read_dataset


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[1_000, 5_000])
    options = parser.parse_args()
    data, encoder = read_dataset(options.data / "miniimagenet")["test"], fewshot.load_encoder("dinov2-s")
    header("Images", "Step", *COLUMNS, "Trustworthiness, 10 neighbours")
    for count in options.images:
        sample = data.take(spread(data.labels, count))
        encoder.encode(sample.photos)
        task = as_task(sample, 1)
        with clocks() as cells:
            found = task_points(fewshot.Classifier.from_task(task, encoder), task)
        row(f"{count:,}", "Distances", *cells, "")
        for kind in LAYOUTS:
            with clocks() as cells:
                places = layout(found.distances, kind)
            trust = trustworthiness(found.distances.numpy(), places, n_neighbors=10, metric="precomputed")
            row(f"{count:,}", kind, *cells, f"{trust:.3f}")


if __name__ == "__main__":
    main()
