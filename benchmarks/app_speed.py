"""The app's speed and memory, in a real browser."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from playwright.sync_api import Locator, Page

from benchmarks.browser import IDLE, Server, chromium, settle, upload
from benchmarks.common import Peak, arguments, header, load_part, phone_photos, row, seconds
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.tasks import store as task_store
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task

# Measured inside the page, from a click to the frame in which `look` gives something else.
_CLICK = """(button, [host, look]) => new Promise(done => {
    const seen = () => eval(look)(host.getRootNode()), before = seen(), start = performance.now();
    const wait = () => seen() !== before ? done(performance.now() - start) : requestAnimationFrame(wait);
    button.click();
    wait();
})"""
_PRODUCTS = ("apple", "milk", "juice", "melon", "leek")
_LABELLED = "root => root.querySelectorAll('.tile.person').length"


def large_task(data: Path, count: int, encoder: str) -> str:
    """Stores 20 classes of one example, and `count` queries."""
    photos, labels = load_part(data, "miniimagenet", "test", each := count // 20 + 1)
    task = Task("Large", settings=TaskSettings(encoder, refine=True))
    task.add_examples(photos[::each], [str(int(label)) for label in labels[::each]])
    task.add_queries([photo for index, photo in enumerate(photos) if index % each])
    return str(task_store.create(task).id)


def timed(name: str, work: Callable[[], object]) -> None:
    row(name, f"{seconds(work):.2f} s")


def appear(locator: Locator) -> None:
    """Playwright's own waiting looks only twice a second."""
    while not locator.is_visible():
        locator.page.wait_for_timeout(40)


def five_and_ten(page: Page, url: str, files: list[Path]) -> float:
    """From each of the two drops to what it leads to."""
    page.goto(f"{url}/?task=new")
    examples = {f"{name}.jpg": file.read_bytes() for name, file in zip(_PRODUCTS, files, strict=False)}
    upload(page, "queries", files[5:15])
    first = seconds(partial(appear, page.locator(".tile").nth(9)))
    upload(page, "examples", examples)
    return first + seconds(partial(appear, page.get_by_role("button", name="Confirm")))


def click(page: Page, button: Locator, look: str) -> float:
    """The seconds until `look` sees a change in the component that shows the photos."""
    settle(page)
    photos = page.locator(".root").filter(has=page.locator(".photo")).last
    return button.evaluate(_CLICK, [photos.element_handle(), look]) / 1e3


def in_a_large_task(page: Page, address: str) -> None:
    page.goto(address)
    timed("the large task, none encoded: its first photos", page.locator("[data-testid=stMain] img").nth(40).wait_for)
    timed("… and then all of its answers", page.locator(".tile").first.wait_for)
    confirming, catching_up, undoing = [], [], []
    for number in range(7):
        settle(page)
        page.locator(".tile:not(.person) .photo").nth(7 * number).click()
        confirming.append(click(page, page.get_by_role("button", name="Confirm"), _LABELLED))
        catching_up.append(seconds(partial(page.wait_for_selector, IDLE)))
        undoing.append(click(page, page.get_by_role("button", name="Undo"), _LABELLED))
    page.get_by_role("radio", name="What next").click()
    asking = [
        click(page, page.locator(".choices > *").first, "root => root.querySelector('.photo').alt") for _ in range(7)
    ]
    for name, waits in (
        ("confirming a photo in it", confirming),
        ("… and then all answers afresh, while clicks go on", catching_up),
        ("undoing that", undoing),
        ("the next question in it", asking),
    ):
        row(f"{name}, median of 7", f"{statistics.median(waits):.2f} s")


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
            phone_photos(options.data, Path(folder), 45),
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
            grocery = [sorted(folder.iterdir())[turn] for turn in range(3) for folder in folders]
            for kind, files in (("grocery photos", grocery), ("12-megapixel files", phones)):
                waits = [five_and_ten(page, server.url, files[start : start + 15]) for start in (0, 15, 30)]
                row(f"five examples and ten queries, {kind}, median of 3", f"{statistics.median(waits):.2f} s")
            camera(page, server.url)
            in_a_large_task(page, f"{server.url}/?task={task_id}")
            row("the server's peak memory", f"{memory.gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
