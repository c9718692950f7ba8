"""The GPU work: train the SetFeat encoders and conv4-64 on miniImageNet, then measure their speed and accuracy.

Run it again after an interruption: finished checkpoints are kept, and an unfinished run is resumed.
"""

from importlib.util import find_spec
from pathlib import Path

from benchmarks.common import arguments, header, row
from benchmarks.mappers import compare
from fewshot.training.record import RunFolder, duration
from fewshot.training.run import train
from fewshot.training.settings import RunSettings, checked

ENCODERS = ("setfeat12", "setfeat4-512", "setfeat4-64", "conv4-64")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("out", type=Path, help="a folder for the checkpoints and their runs")
    parser.add_argument("--encoders", nargs="+", default=ENCODERS)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--per-class", type=int, help="use only this many training and test images of a class")
    options = parser.parse_args()
    data, runs = (options.data / "miniimagenet").absolute(), {}
    for name in options.encoders:
        folder = runs[name] = RunFolder(options.out / name)
        if not folder.state.exists() and not folder.result.exists():
            sizes = {"epochs": options.epochs, "steps": options.steps, "per_class": options.per_class}
            out = str(options.out / f"{name}.safetensors")
            folder.save_settings(checked(RunSettings(str(data), out, name, "tuned", (options.device,), **sizes)))
        if not folder.result.exists():
            train(folder)

    header("Encoder", "Hardware", "Time", "Images/s, in the last stage", "Validation")
    for name, folder in runs.items():
        ran = folder.metrics()
        row(name, ran.hardware, duration(ran.seconds), f"{ran.images_per_second or 0:,.0f}", f"{ran.best:.1%}")
    paths = [folder.settings().out for folder in runs.values()]
    compare(options.data, paths, "test", options.per_class, 10_000, images=20 if find_spec("captum") else 0)


if __name__ == "__main__":
    main()
