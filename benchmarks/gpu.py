"""All the GPU work, in calls of a set length: check every feature, time the encoders, then train SetFeat from scratch.

Run the same command until it prints "Done". Each call goes on where the last one stopped.
"""

import argparse
import io
import sys
import threading
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F

from benchmarks.common import arguments, header, row, seconds
from benchmarks.mappers import compare
from fewshot import Finder, boxes_at
from fewshot.classifier.model import Model
from fewshot.classifier.onnx_export import to_onnx
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import ENCODERS
from fewshot.explain.saliency import mapper_saliency
from fewshot.matching.names import METRICS
from fewshot.outlines.boxes import overlaps
from fewshot.outlines.candidates import Vertices
from fewshot.pile.pile import Pile
from fewshot.tasks.samples import SAMPLES_FOLDER, sample_task
from fewshot.training.record import RunFolder, Stopped, duration
from fewshot.training.run import train
from fewshot.training.settings import RunSettings, checked

TRAINED = ("setfeat12", "setfeat4-64", "setfeat4-512", "conv4-64")  # the largest gap to the paper first


def check(options: argparse.Namespace) -> None:
    """Every feature on the device, against the CPU in fp32. A row that raises is a fault to fix."""
    task = sample_task()
    examples, labels = [one.photo for one in task.examples], [one.label for one in task.examples]
    queries = [one.photo for one in task.queries[:8]]
    header("Encoder", "Lowest cosine", "Same labels, all metrics", "Saliency's correlation", "Objects' IoU", "ONNX")
    for name in options.checked:
        both = load_encoder(name, device=options.device), load_encoder(name, device="cpu", precision="fp32")
        ours, exact = (one.encode(queries) for one in both)
        answers = [
            [Model(one, metric, True).fit(examples, labels).predict(queries) for metric in METRICS] for one in both
        ]
        maps = torch.stack([mapper_saliency(one, queries[0], examples[0]).flatten() for one in both])
        boxes = [torch.tensor(Vertices(one, queries[0]).best()) for one in both]
        onnxruntime.InferenceSession(to_onnx(Model(both[0]).fit(examples, labels)))
        Pile(queries, both[0]).suggest()
        cosine, same = F.cosine_similarity(ours, exact, dim=-1).min(), np.mean(np.equal(answers[0], answers[1]))
        row(
            name,
            f"{cosine:.3f}",
            f"{same:.0%}",
            f"{maps.corrcoef()[0, 1]:.2f}",
            f"{overlaps(*boxes).amax(1).mean():.2f}",
            "loads",
        )
    header("Finding, on the default device", "Result")
    cells = sample_task("cells")
    row("things in a done photo of 23", str(len(Finder.from_task(cells).find([cells.queries[0].photo])[0])))
    row(
        "the helmet's box, near (0.54, 0.67, 0.99, 1)",
        str(boxes_at(SAMPLES_FOLDER / "scenes/astronaut.jpg", 0.76, 0.85)[0]),
    )
    header("Recipe, two steps", "Hardware")
    for recipe, start in (
        ("adapt", "dinov2-s"),
        ("steer", "dinov2-s"),
        ("finetune", "setfeat4-64"),
        ("separate", "setfeat4-64"),
    ):
        row(recipe, trained(options, start, recipe, steps=2, per_class=3).metrics().hardware)


def speed(options: argparse.Namespace) -> None:
    header("Images a second, from pixels", options.device)
    for name in options.checked:
        encoder = load_encoder(name, device=options.device)
        pixels = torch.randint(256, (8 * encoder.batch_size, 3, encoder.size, encoder.size), dtype=torch.uint8)
        row(f"{name}, {encoder.precision}", f"{len(pixels) / seconds(partial(encoder.run, pixels), 3):,.0f}")


def trained(options: argparse.Namespace, name: str, recipe: str, **sizes: Any) -> RunFolder:
    """Raises Stopped when the call's time is up."""
    folder = RunFolder(options.out / f"{name}-{recipe}")
    if not folder.result.exists():
        if not folder.state.exists():
            data, out = str((options.data / "miniimagenet").absolute()), f"{folder.path}.safetensors"
            folder.save_settings(
                checked(RunSettings(data, out, name, recipe, (options.device,), replaces=True, **sizes))
            )
        folder.stop_request.unlink(missing_ok=True)
        alarm = threading.Timer(options.deadline - time.monotonic(), folder.stop_request.touch)
        alarm.start()
        try:
            with redirect_stdout(sys.stderr):
                train(folder)
        finally:
            alarm.cancel()
    return folder


def from_scratch(name: str, options: argparse.Namespace) -> None:
    folder = trained(options, name, "tuned", epochs=options.epochs, steps=options.steps, per_class=options.per_class)
    ran = folder.metrics()
    header("Encoder", "Hardware", "Time", "Images/s, in the last stage", "Validation")
    row(name, ran.hardware, duration(ran.seconds), f"{ran.images_per_second or 0:,.0f}", f"{ran.best:.1%}")
    shipped = [name] * (name in ENCODERS)
    compare(options.data, [*shipped, folder.settings().out], "test", options.per_class, 2000, images=0)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("out", type=Path, help="a folder for the reports, the checkpoints and their runs")
    parser.add_argument("--minutes", type=float, default=8.5, help="after which this call stops")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--checked", nargs="+", default=list(ENCODERS))
    parser.add_argument("--trained", nargs="+", default=TRAINED)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--per-class", type=int, help="use only this many training and test images of a class")
    options = parser.parse_args()
    options.deadline = time.monotonic() + 60 * options.minutes
    steps: dict[str, Callable[[argparse.Namespace], None]] = {"check": check, "speed": speed}
    steps |= {name: partial(from_scratch, name) for name in options.trained}
    options.out.mkdir(parents=True, exist_ok=True)
    try:
        for name, step in steps.items():
            if not (report := options.out / f"{name}.md").exists():
                if time.monotonic() > options.deadline:
                    raise Stopped
                with redirect_stdout(io.StringIO()) as printed:
                    step(options)
                report.write_text(printed.getvalue(), encoding="utf-8")
            print(report.read_text(encoding="utf-8"), flush=True)
        print("Done.")
    except Stopped:
        print("This call's time is up. Run it again to go on.")


if __name__ == "__main__":
    main()
