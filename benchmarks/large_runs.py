"""The time and memory of `fewshot classify --out` as the number of photos grows."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from benchmarks.common import Peak, header, row
from fewshot.photos.decoding import to_bytes
from fewshot.tasks.samples import SAMPLES_FOLDER


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="setfeat4-64")
    parser.add_argument("--photos", type=int, nargs="+", default=[20_000, 200_000])
    options = parser.parse_args()
    header("Photos", "Seconds", "First rows after", "Peak GB")
    with tempfile.TemporaryDirectory() as name:
        folder, image = Path(name), to_bytes(Image.effect_noise((32, 32), 50).convert("RGB"))
        for count in sorted(options.photos):
            for number in range(count):  # bytes after its end make each a photo of its own
                (path := folder / "photos" / str(number // 1000) / f"{number}.jpg").parent.mkdir(
                    parents=True, exist_ok=True
                )
                path.write_bytes(image + b"%d" % number)
            out, support, start = folder / f"{count}.csv", SAMPLES_FOLDER / "things" / "examples", time.perf_counter()
            words: list[str | Path] = [
                "classify",
                support,
                folder / "photos",
                "--encoder",
                options.encoder,
                "--out",
                out,
            ]
            with subprocess.Popen(
                [sys.executable, "-m", "fewshot", *words], env=os.environ | {"FEWSHOT_HOME": f"{out}.home"}
            ) as process:
                memory = Peak(process.pid)
                while process.poll() is None and not (out.exists() and out.stat().st_size > 1000):
                    time.sleep(0.05)
                first = time.perf_counter() - start
            assert out.read_bytes().count(b"\n") == count + 1
            row(f"{count:,}", f"{time.perf_counter() - start:.0f}", f"{first:.1f} s", f"{memory.gigabytes:.2f}")


if __name__ == "__main__":
    main()
