"""What bf16 and int8 cost in accuracy against fp32, on the same episodes."""

from itertools import product

import torch

from benchmarks.common import SUITE, arguments, header, load_part, present, row
from fewshot import load_encoder
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.scoring import episode_accuracies
from fewshot.methods import make_method


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoders", nargs="+", default=["dinov2-s", "setfeat4-64", "setfeat4-512", "setfeat12"])
    parser.add_argument("--precisions", nargs="+", default=["bf16", "int8"])
    parser.add_argument("--part", default="test")
    parser.add_argument("--per-class", type=int, default=30)
    options = parser.parse_args()
    names = present(options.data, SUITE, options.part)
    header("Points against fp32, 5-way 1-shot", *names, "Mean")
    for encoder, precision in product(options.encoders, options.precisions):
        quick, exact = (make_method(load_encoder(encoder, precision=one), "sum-min") for one in (precision, "fp32"))
        changes = []
        for name in names:
            photos, labels = load_part(options.data, name, options.part, options.per_class)
            episodes = draw_episodes(labels, 5, 16, 2000)
            ours, fp32 = (episode_accuracies(one, one.describe(photos), episodes, 1) for one in (quick, exact))
            changes.append(100 * float((ours - fp32).mean()))
        changes.append(float(torch.tensor(changes).mean()))
        row(f"`{encoder}`, {quick.encoder.precision}", *(f"{change:+.2f}" for change in changes))


if __name__ == "__main__":
    main()
