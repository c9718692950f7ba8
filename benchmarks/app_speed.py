"""The app's speed and memory, in a real browser."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.browser import IDLE, Server, chromium, settle, upload
from benchmarks.common import Peak, arguments, header, load_part, phone_photos, row, seconds
from fewshot.photos.sources import as_photo
from fewshot.tasks import store as task_store
from fewshot.tasks.task import Task

# Measured inside the page, from the click to the frame that shows another first card.
_CLICK = """button => new Promise(done => {
    const text = () => document.querySelector('.st-key-card_0')?.innerText, before = text(), start = performance.now();
    const look = () => text() && text() !== before ? done(performance.now() - start) : requestAnimationFrame(look);
    button.click();
    look();
})"""


def large_task(data: Path) -> str:
    """Stores 20 classes of one example, and 480 queries."""
    photos, labels = load_part(data, "cub", "train", 25)
    task = Task("Large")
    task.add_examples(photos[:500:25], [str(int(label)) for label in labels[:500:25]])
    task.add_queries([photo for index, photo in enumerate(photos[:500]) if index % 25])
    return str(task_store.create(task).id)


def phone_task(files: list[Path]) -> str:
    """Stores 100 photos, made different by bytes after each file's end."""
    task, photos = (
        Task("Phone"),
        [as_photo(files[n % len(files)].read_bytes() + bytes(1 + n), f"{n}.jpg") for n in range(100)],
    )
    task.add_examples(photos[:5], "abcde")
    task.add_queries(photos[5:])
    return str(task_store.create(task).id)


def next_page(page: Page, name: str) -> None:
    clicks = []
    for _ in range(7):
        settle(page)
        clicks.append(page.locator(".st-key-query_page button").last.evaluate(_CLICK) / 1e3)
    row(f"the next page of {name}, median of 7", f"{statistics.median(clicks):.2f} s")


def timed(name: str, work: Callable[[], object]) -> None:
    row(name, f"{seconds(work):.2f} s")


def five_and_ten(page: Page, files: list[Path], name: str) -> None:
    page.get_by_test_id("stSidebar").get_by_role("button", name="New").click()
    upload(page, "queries", files[5:15])
    start = time.perf_counter()
    page.get_by_text("10 photos will then be classified").wait_for()
    first = time.perf_counter() - start
    upload(page, "examples", files[:5])
    start = time.perf_counter()
    page.locator(".st-key-card_9").wait_for()
    row(f"five examples and ten queries, {name}", f"{first + time.perf_counter() - start:.2f} s")
    settle(page)


def main() -> None:
    data = arguments(__doc__).parse_args().data
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        os.environ["FEWSHOT_HOME"] = folder
        task_id, phones = large_task(data), phone_photos(data, Path(folder), 15)
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        page.set_default_timeout(60_000)
        header("In the app", "")
        start = time.perf_counter()
        with Server(folder) as server:
            memory = Peak(server.process.pid)
            page.goto(server.url)
            page.locator(".st-key-classes img").first.wait_for()
            row("the server's start to a drawn first page", f"{time.perf_counter() - start:.2f} s")
            page.locator(".st-key-card_0").wait_for()
            row("… and to the sample's answers", f"{time.perf_counter() - start:.2f} s")
            settle(page)
            folders = sorted((data / "grocery" / "train").iterdir())[:15]
            five_and_ten(page, [folder / f"{n:04}.jpg" for n, folder in enumerate(folders)], "grocery photos")
            five_and_ten(page, phones, "12-megapixel files")

            page.goto(f"{server.url}/?task={task_id}")
            timed("opening a task of 500 photos, none encoded", page.locator(".st-key-card_0").wait_for)
            next_page(page, "that task")
            for name in ("Objects", "Saliency", "Map", "Episodes", "Train"):
                settle(page)
                start = time.perf_counter()
                page.get_by_role("link", name=name).first.click()
                page.get_by_role("heading", name=name, level=1).wait_for()
                page.wait_for_selector(IDLE)
                row(f"the {name} page on it, the first time", f"{time.perf_counter() - start:.2f} s")
            page.goto(f"{server.url}/?task={phone_task(phones)}")
            page.locator(".st-key-card_0").wait_for()
            next_page(page, "a task of 12-megapixel files")
            row("the server's peak memory", f"{memory.gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
