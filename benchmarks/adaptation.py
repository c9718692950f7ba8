"""Adapt an encoder to each data set with `fewshot train`: its time, its peak memory, and errors on new classes."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import arguments, header, row
from benchmarks.sets import DataSet
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import DEFAULT_ENCODER


def adapt(data: Path, out: Path, *more: str) -> tuple[float, float]:
    """Of the command and its job together: seconds from launch to exit, and peak GB."""
    began, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "fewshot", "train", str(data), "--out", str(out), "--force", *more]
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
    parser.add_argument("out", type=Path, help="a folder for the checkpoints")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--sets", nargs="+", default=["grocery", "miniimagenet"])
    parser.add_argument("--part", default="test")
    options, more = parser.parse_known_args()  # the rest go to `fewshot train`
    header("Error in %, one example, no names", "Seconds", "Peak GB", "Before", "After")
    for name in options.sets:
        path = options.out / f"{name}.safetensors"
        taken, memory = adapt(options.data / name, path, "--encoder", options.encoder, *more)
        errors = []
        for encoder in (options.encoder, path):
            data = DataSet(options.data, name, options.part, load_encoder(encoder))
            errors.append(
                np.mean([data.model_error(data.fit(rows, use_names=False), rest) for rows, rest in data.draws(1, 10)])
            )
        row(name, f"{taken:.0f}", f"{memory:.1f}", *(f"{error:.1f}" for error in errors))


if __name__ == "__main__":
    main()
