"""A running app and a real browser on it, for benchmarks and tests."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from playwright.sync_api import Browser, Page, sync_playwright

ROOT = Path(__file__).parent.parent
IDLE = '[data-testid="stApp"][data-test-script-state="notRunning"]'
CHROMIUMS = "chromium-headless-shell", "chromium", "chromium-browser"  # the lightest first
POLL_MS = 50
QUIET_MS = 250  # in which a widget may still ask for a run, or one run lead to another
ANSWER_MS = 3000  # the longest wait for an answer, since the server leaves some messages without one
# The first call on a page starts to watch it. What went before is unknown, so that call waits twice as long.
_IS_SETTLED = """([idle, quietMs, answerMs]) => {
    if (!window.activity) {
        const activity = (window.activity = { quietAt: performance.now() + 2 * quietMs, unanswered: new Map() });
        const stir = () => { activity.quietAt = Math.max(activity.quietAt, performance.now() + quietMs); };
        for (const input of ["pointerup", "keydown", "input", "change", "resize", "popstate"]) {
            addEventListener(input, stir, true);
        }
        new MutationObserver(stir).observe(document, { subtree: true, attributeFilter: ["data-test-script-state"] });
        for (const [channel, answer] of [[WebSocket, "message"], [XMLHttpRequest, "loadend"]]) {
            const send = channel.prototype.send;
            channel.prototype.send = function (...message) {
                activity.unanswered.set(this, performance.now() + answerMs);
                this.addEventListener(answer, () => { activity.unanswered.delete(this); stir(); }, { once: true });
                return send.apply(this, message);
            };
        }
    }
    const { quietAt, unanswered } = window.activity;
    return performance.now() >= Math.max(quietAt, ...unanswered.values()) && document.querySelector(idle) !== null;
}"""


class Server:
    """The app in a process of its own, on a free loopback port. Keywords are environment variables."""

    def __init__(
        self, home: str | Path, *flags: str, command: Sequence[str] | None = None, cwd: Path = ROOT, **variables: str
    ) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.home, self.url, self.cwd = Path(home), f"http://localhost:{self.port}", cwd
        start = command or [sys.executable, "-m", "streamlit", "run", "app/main.py"]
        self.command = [*start, f"--server.port={self.port}", "--server.headless=true", *flags]
        self.variables = os.environ | {"FEWSHOT_HOME": str(home)} | variables

    def start(self) -> Self:
        self.process = subprocess.Popen(self.command, cwd=self.cwd, env=self.variables, stdout=subprocess.DEVNULL)
        for _ in range(1200):
            assert self.process.poll() is None, "the server exited"
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
                    connection.request("GET", "/_stcore/health")
                    if connection.getresponse().status == 200:
                        return self
            except OSError:
                pass
            time.sleep(0.05)
        raise TimeoutError("the server didn't start")

    def kill(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, kill


@contextmanager
def chromium(*more_flags: str) -> Iterator[Browser]:
    """CHROMIUM, one on the PATH, or Playwright's own. Its camera is a test pattern."""
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, CHROMIUMS)), None)
    flags = ["--disable-background-networking", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*flags, *more_flags])


def settle(page: Page) -> None:
    """Wait until the page's script has run to its end, the server has answered, and the page has been quiet."""
    page.wait_for_function(_IS_SETTLED, arg=[IDLE, QUIET_MS, ANSWER_MS], polling=POLL_MS)


def upload(page: Page, key: str, files: Any) -> None:
    """Give an `uploads.intake` widget paths, or a dict of name to bytes."""
    if isinstance(files, dict):
        files = [{"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in files.items()]
    settle(page)
    page.locator(f"[class*='st-key-{key}_slot_']:visible input[type=file]").set_input_files(files)


def choose(page: Page, label: str, option: str) -> None:
    """Pick from a select box."""
    settle(page)
    box = page.get_by_role("combobox", name=label)
    if label in ("Encoder", "Metric", "Learning") and not box.is_visible():
        page.get_by_text("For researchers").click()
        settle(page)
    box.click()
    box.fill(option)
    page.get_by_role("option", name=option, exact=True).click()
    settle(page)
