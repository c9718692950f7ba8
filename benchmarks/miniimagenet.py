"""Every shipped encoder and metric on miniImageNet's test classes: python -m benchmarks.miniimagenet DATA"""

import fewshot
from benchmarks.common import arguments, header, row
from fewshot.encoders.registry import ENCODERS
from fewshot.evaluation.plan import Plan, usable
from fewshot.evaluation.run import Episodes, evaluate
from fewshot.matching.names import METRICS
from fewshot.methods import make_method
from fewshot.splits import read_dataset


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoders", nargs="+", default=list(ENCODERS))
    parser.add_argument("--metrics", nargs="+", default=list(METRICS))
    parser.add_argument("--per-class", type=int, help="use only each class's first images")
    parser.add_argument("--crops", type=int, help="for crop-mean and simplex, instead of the encoder's own number")
    options = parser.parse_args()
    data = usable(read_dataset(options.data / "miniimagenet")["test"].first(options.per_class))
    drawn = [Episodes(plan.fit(data), plan) for plan in (Plan(shot=1), Plan(shot=5))]
    crops = {"crops": options.crops} if options.crops else None
    header("Encoder", "Metric", "Images", "1-shot", "5-shot")
    for name in options.encoders:
        encoder = fewshot.load_encoder(name)
        methods = [(name, make_method(encoder, metric, simplex=crops)) for metric in options.metrics]
        for results in zip(*(evaluate(episodes, methods, study=False) for episodes in drawn), strict=True):
            row(name, results[0].metric, f"{len(data.photos):,}", *(one.accuracy.percent() for one in results))


if __name__ == "__main__":
    main()
