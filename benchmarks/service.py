"""`fewshot serve` under many clients, against the command line on the same photos."""

import csv
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import numpy as np

from benchmarks.common import Peak, arguments, header, row, seconds
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.tasks.samples import SAMPLES_FOLDER


@contextmanager
def serving(*arguments: object, **variables: str) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """The service in a process of its own, on a free loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command, url = (
        [sys.executable, "-m", "fewshot", "serve", *map(str, arguments), f"--port={port}"],
        f"http://127.0.0.1:{port}",
    )
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                assert process.poll() is None, "the service exited"
                with suppress(httpx2.TransportError):
                    httpx2.get(f"{url}/health", timeout=120, trust_env=False)
                    break
                time.sleep(0.05)
            yield url, process
        finally:
            process.terminate()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--photos", type=int, default=320)
    options = parser.parse_args()
    files = sorted((options.data / "grocery" / "train").glob("*/*"))[: options.photos]
    support = str(SAMPLES_FOLDER / "things" / "examples"), "--encoder", options.encoder
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEWSHOT_HOME"] = folder
        with serving(*support) as (url, process), httpx2.Client(timeout=120, trust_env=False) as client:

            def ask(file: Path) -> tuple[str, float, float]:
                reply = client.post(f"{url}/classify", files={"files": file.read_bytes()})
                return reply.json()[0]["label"], reply.elapsed.total_seconds(), memory.now()

            memory, start = Peak(process.pid), time.perf_counter()
            with ThreadPoolExecutor(32) as clients:
                labels, waits, levels = zip(*clients.map(ask, files), strict=True)
            served = len(files) / (time.perf_counter() - start)
        command = [sys.executable, "-m", "fewshot", "classify", *support]
        idle = seconds(lambda: subprocess.run([*command, support[0]], capture_output=True))
        start, printed = time.perf_counter(), subprocess.run([*command, *files], capture_output=True, text=True).stdout
        direct = len(files) / (time.perf_counter() - start - idle)
    same = sum(one["label"] == label for one, label in zip(csv.DictReader(printed.splitlines()), labels, strict=True))
    header(
        "Photos a second, 32 clients",
        "Command line, less its start",
        "Median wait",
        "99th percentile",
        "GB, halfway and at the end",
        "Same labels",
    )
    memories = f"{levels[len(levels) // 2]:.2f}, {levels[-1]:.2f}"
    row(
        f"{served:.1f}",
        f"{direct:.1f}",
        *(f"{wait:.2f} s" for wait in np.percentile(waits, [50, 99])),
        memories,
        f"{same} of {len(files)}",
    )


if __name__ == "__main__":
    main()
