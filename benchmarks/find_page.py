"""How long the Find page takes to show new results, with four boxed photos of `cells` and twenty others."""

import os
import tempfile
import time
from collections.abc import Callable

import numpy as np
from playwright.sync_api import Page

from benchmarks.boxed import load_boxed
from benchmarks.browser import Server, chromium, settle
from benchmarks.common import arguments, header, row
from fewshot.tasks import store as task_store
from fewshot.tasks.task import Task

BOXED, OTHERS, ROUNDS = 4, 20, 3
LOOKING_SECONDS = 3  # that a person takes over a photo before accepting it


def timed(page: Page, act: Callable[[], object]) -> list[float]:
    """The seconds until the open photo has the new finder's boxes, and until all the photos in sight have."""
    start = time.perf_counter()
    act()
    page.locator(".st-key-finding").wait_for()
    page.get_by_text("Still looking in this photo").wait_for(state="hidden")
    page.get_by_text("Learnt from").wait_for()
    first = time.perf_counter() - start
    page.locator(".tile.waiting").first.wait_for(state="hidden")
    both = [first, time.perf_counter() - start]
    wait_for_all(page)
    return both


def wait_for_all(page: Page) -> None:
    page.get_by_text("Learnt from").wait_for()
    page.locator(".st-key-finding").wait_for(state="hidden")
    settle(page)
    time.sleep(LOOKING_SECONDS)


def main() -> None:
    data = arguments(__doc__).parse_args().data
    boxed, task = load_boxed(data, "cells", "examples").take(slice(BOXED)), Task("Cells")
    task.add_classes(boxed.classes)
    for id, things in zip(task.add_queries(boxed.photos), boxed.things, strict=True):
        task.complete_photo(id, [(one.label, one.box) for one in things], boxed.classes)
    task.add_queries(load_boxed(data, "cells", "test").photos[:OTHERS])
    with tempfile.TemporaryDirectory() as home, Server(home) as server, chromium("--disable-gpu") as browser:
        os.environ["FEWSHOT_HOME"] = home
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        page.set_default_timeout(120_000)
        page.goto(f"{server.url}/find?task={task_store.create(task).id}")
        wait_for_all(page)
        accepting = [timed(page, page.get_by_role("button", name="Done").click) for _ in range(ROUNDS)]

        page.locator(".tile").first.click()
        wait_for_all(page)
        deleting = []
        for _ in range(ROUNDS):
            page.locator(".frame .box").last.click(force=True)
            deleting.append(timed(page, page.get_by_role("button", name="Delete").click))
    header("Seconds, the median of three", "The open photo", "The twelve in sight")
    for what, times in (("a photo is accepted", accepting), ("a box is deleted in a done photo", deleting)):
        row(what, *(f"{seconds:.1f}" for seconds in np.median(times, 0)))


if __name__ == "__main__":
    main()
