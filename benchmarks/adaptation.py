"""Adapt dinov2-s to each data set with `fewshot train`: its time, its peak memory, and 1-shot error on test classes."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.common import arguments, baseline_features, header, load_part, mean_and_interval, row
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.method import Method
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.scoring import episode_accuracies
from fewshot.matching.metrics import PAPER_RULE


def adapt(data: Path, out: Path) -> tuple[float, float]:
    """Of the command and its job together: seconds from launch to exit, and peak GB."""
    began, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "fewshot", "train", str(data), "--out", str(out), "--device", "cpu"]
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                first = psutil.Process(process.pid)
                family = first, *first.children(recursive=True)
                peak = max(peak, sum(one.memory_info().rss for one in family))
            time.sleep(0.5)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - began, peak / 1e9


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("out", type=Path, help="a folder for the checkpoints; one that is there is not trained again")
    parser.add_argument("--sets", nargs="+", default=["grocery", "omniglot"])
    parser.add_argument("--only-train", action="store_true")
    options = parser.parse_args()
    paths = {name: options.out / f"{name}.safetensors" for name in options.sets}
    costs = {name: adapt(options.data / name, path) for name, path in paths.items() if not path.exists()}
    header("Data", "Seconds", "Peak GB")
    for name, (seconds, memory) in costs.items():
        row(name, f"{seconds:.0f}", f"{memory:.1f}")
    if options.only_train:
        return

    header("Data", "Baseline", "dinov2-s", "Adapted", "Error, as a share of the baseline's")
    for name, path in paths.items():
        photos, labels = load_part(options.data, name, "test")
        episodes = draw_episodes(labels, 5, 16, 2000)
        ours = [Method(load_encoder(encoder), "sum-min") for encoder in ("dinov2-s", path)]
        plain = Method(ours[0].encoder, "sum-min")
        plain.rule = PAPER_RULE
        results = [episode_accuracies(plain, baseline_features(photos), episodes, 1)]
        results += [episode_accuracies(method, method.describe(photos), episodes, 1) for method in ours]
        row(name, *map(mean_and_interval, results), f"{(1 - results[2].mean()) / (1 - results[0].mean()):.2f}")


if __name__ == "__main__":
    main()
