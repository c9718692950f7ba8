"""The app's speed and memory, in a real browser."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.browser import Server, chromium, settle, upload
from benchmarks.common import Peak, arguments, header, load_part, phone_photos, row, seconds
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.tasks import store as task_store
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task

# Measured inside the page, from a key to the frame that shows another photo.
_ANSWER = """photo => new Promise(done => {
    const before = photo.alt, start = performance.now();
    const look = () => photo.alt !== before ? done(performance.now() - start) : requestAnimationFrame(look);
    photo.getRootNode().querySelector('.choices > *').click();
    look();
})"""


def large_task(data: Path, count: int, encoder: str) -> str:
    """Stores 20 classes of one example, and `count` queries."""
    photos, labels = load_part(data, "miniimagenet", "test", each := count // 20 + 1)
    task = Task("Large", settings=TaskSettings(encoder, refine=True))
    task.add_examples(photos[::each], [str(int(label)) for label in labels[::each]])
    task.add_queries([photo for index, photo in enumerate(photos) if index % each])
    return str(task_store.create(task).id)


def timed(name: str, work: Callable[[], object]) -> None:
    row(name, f"{seconds(work):.2f} s")


def five_and_ten(page: Page, url: str, files: list[Path], name: str) -> None:
    page.goto(f"{url}/?task=new")
    upload(page, "queries", files[5:15])
    first = seconds(page.locator(".tile").nth(9).wait_for)
    upload(
        page,
        "examples",
        dict(
            zip(
                ("apple.jpg", "milk.jpg", "juice.jpg", "melon.jpg", "leek.jpg"),
                map(Path.read_bytes, files),
                strict=False,
            )
        ),
    )
    row(
        f"five examples and ten queries, {name}", f"{first + seconds(page.get_by_text('Confirm').first.wait_for):.2f} s"
    )


def in_a_large_task(page: Page, address: str) -> None:
    page.goto(address)
    timed(
        "the large task, none encoded: its first photos",
        page.locator("[data-testid=stMain] img").nth(40).wait_for,
    )
    timed("… and then all of its answers", page.locator(".tile").first.wait_for)
    settle(page)
    page.locator(".tile .photo").first.click()
    page.get_by_role("button", name="Confirm").click()
    timed("confirming a photo in it", page.locator(".tile.person").wait_for)
    page.get_by_role("radio", name="What next").click()
    waits = []
    for _ in range(7):
        settle(page)
        waits.append(page.locator("img.photo").evaluate(_ANSWER) / 1e3)
    row("the next question in it, median of 7", f"{statistics.median(waits):.2f} s")


def camera(page: Page, url: str) -> None:
    page.goto(url)
    page.get_by_text("Fastest").click()
    settle(page)
    page.get_by_role("radio", name="Live camera").click()
    counts = []
    for wait in (3000, 5000):
        page.wait_for_timeout(wait)
        counts.append(int(page.locator("[data-answers]").get_attribute("data-answers") or 0))
    row("the live camera, with the fastest model", f"{(counts[1] - counts[0]) / 5:.1f} answers a second")
    page.goto("about:blank")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--photos", type=int, default=5000, help="in the large task")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER, help="of the large task")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        os.environ["FEWSHOT_HOME"] = folder
        task_id, phones = (
            large_task(options.data, options.photos, options.encoder),
            phone_photos(options.data, Path(folder), 15),
        )
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        page.set_default_timeout(600_000)
        header("In the app", "")
        start = time.perf_counter()
        with Server(folder) as server:
            memory = Peak(server.process.pid)
            page.goto(server.url)
            page.locator(".st-key-classes img").first.wait_for()
            row("the server's start to a drawn first page", f"{time.perf_counter() - start:.2f} s")
            page.locator(".tile").first.wait_for()
            row("… and to the sample's answers", f"{time.perf_counter() - start:.2f} s")
            folders = sorted((options.data / "grocery" / "train").iterdir())[:15]
            five_and_ten(
                page, server.url, [folder / f"{n:04}.jpg" for n, folder in enumerate(folders)], "grocery photos"
            )
            five_and_ten(page, server.url, phones, "12-megapixel files")
            camera(page, server.url)
            in_a_large_task(page, f"{server.url}/?task={task_id}")
            row("the server's peak memory", f"{memory.gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
