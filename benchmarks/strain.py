"""The app under strain: many browsers beside a training job, long uploading, and input past each limit."""

import io
import os
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import psutil
from PIL import Image
from playwright.sync_api import Browser, Page

from benchmarks.browser import Server, chromium, settle, upload
from benchmarks.common import Peak, arguments, header, phone_photos, row
from fewshot import InputError, load_image
from fewshot.data.zips import MAX_ZIP_FILES, Archive
from fewshot.photos.sources import MAX_BYTES, as_photo
from fewshot.tasks import store as task_store
from fewshot.tasks.task import MAX_IMAGES, Task


def opened(browser: Browser, server: Server) -> Page:
    page = browser.new_page()
    page.set_default_timeout(120_000)
    page.goto(server.url)
    return page


def crowd(browser: Browser, server: Server, data: Path) -> None:
    fewshot, out = [sys.executable, "-m", "fewshot"], server.home / "trained.safetensors"
    train = [*fewshot, "train", str(data / "cub"), "--encoder", "setfeat4-64", "--out", str(out)]
    job = subprocess.Popen(train, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    pages, files = (
        [opened(browser, server) for _ in range(8)],
        sorted((data / "grocery" / "train").glob("*/000[01].jpg")),
    )
    for page in pages:
        page.locator(".tile").first.wait_for()
    start = time.perf_counter()
    for number, page in enumerate(pages):
        upload(page, "queries", {f"{n}.jpg": file.read_bytes() for n, file in enumerate(files[number::8][:10])})
    for page in pages:
        page.get_by_text("41 photos ·").wait_for()
        page.get_by_role("link", name="Saliency").first.click()
    for page in pages:
        page.get_by_role("heading", name="Saliency", level=1).wait_for()
        settle(page)
    tracebacks = sum(page.get_by_test_id("stException").count() for page in pages)
    whole = sum(one.task is not None and one.task.photo_count() == 47 for one in task_store.list_tasks())
    outcome = f"{time.perf_counter() - start:.0f} s, {tracebacks} tracebacks, {whole} of 8 tasks whole"
    row(
        "eight browsers add ten photos and open Saliency",
        f"{outcome}, the job {'ran on' if job.poll() is None else 'ended'}",
    )
    for folder in (server.home / "jobs").glob("*/"):
        subprocess.run([*fewshot, "jobs", "stop", folder.name], stdout=subprocess.DEVNULL)
    job.wait()
    for page in pages:
        page.close()


def long_session(browser: Browser, server: Server, data: Path, memory: Peak, rounds: int) -> None:
    """Ten phone photos a round; a byte after each file's end makes it new to every cache."""
    page, files = opened(browser, server), phone_photos(data, server.home, 10)
    levels = []
    for number in range(1, rounds + 1):
        for path in files:
            with path.open("ab") as file:
                file.write(b"\0")
        upload(page, "queries", files)
        page.get_by_text(f"{31 + 10 * number} photos ·").wait_for()
        levels.append(memory.now())
    size = sum(path.stat().st_size for path in files) * rounds / 1e9
    thirds = ", ".join(f"{levels[rounds * third // 3 - 1]:.2f}" for third in (1, 2, 3))
    row(
        f"{10 * rounds} phone photos ({size:.1f} GB) through one tab",
        f"the server's memory after each third: {thirds} GB",
    )


def limits(scratch: Path) -> None:
    Image.new("1", (20_000, 20_000)).save(scratch / "pixels.png")
    with (scratch / "bytes.jpg").open("wb") as file:
        file.truncate(4 * MAX_BYTES)
    with zipfile.ZipFile(many := io.BytesIO(), "w") as archive:
        for number in range(3 * MAX_ZIP_FILES):
            archive.writestr(f"{number}.png", b"")
    photos = [as_photo(b"")] * (MAX_IMAGES + 1)
    cases: dict[str, Callable[[], object]] = {
        "400 megapixels": lambda: load_image(scratch / "pixels.png"),
        "a 1 GB image": lambda: load_image(scratch / "bytes.jpg"),
        "300,000 files in a zip": lambda: Archive("many.zip", many.getvalue()),
        "20,001 photos in a task": lambda: Task("").add_queries(photos),
    }
    allowed = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 100 * 2**20, allowed[1]))
    for name, attempt in cases.items():
        start = time.perf_counter()
        try:
            attempt()
            row(name, "accepted")
        except InputError as error:
            outcome = "refused" if "over the limit" in str(error) else str(error)
            row(f"{name}, with 100 MB of memory to spare", f"{outcome} in {1e3 * (time.perf_counter() - start):.0f} ms")
    resource.setrlimit(resource.RLIMIT_AS, allowed)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=60, help="of ten uploads; one a minute makes 60 an hour")
    parser.add_argument("--no-crowd", action="store_true", help="leave out the eight browsers")
    options = parser.parse_args()
    header("Strain", "Outcome")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEWSHOT_HOME"] = folder
        limits(Path(folder))
        with chromium() as browser, Server(folder) as server:
            memory = Peak(server.process.pid)
            if not options.no_crowd:
                crowd(browser, server, options.data)
            long_session(browser, server, options.data, memory, options.rounds)
            row("the server's peak memory", f"{memory.gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
