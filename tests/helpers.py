"""Sample photos, the command line and a running app, for tests."""

import io
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
from PIL import Image

from fewshot.tasks import SAMPLES_FOLDER

ROOT = Path(__file__).parent.parent
THINGS = SAMPLES_FOLDER / "things"
EXAMPLES = sorted(THINGS.glob("examples/*/*.jpg"))
QUERIES = sorted(THINGS.glob("queries/*/*.jpg"))


def labels_of(paths):
    return [path.parent.name for path in paths]


def noise(seed, size=(40, 30)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8))


def saved(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def run_cli(*arguments, **variables):
    command = [sys.executable, "-m", "fewshot", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | variables)


class Server:
    """The app in a process of its own, on a free loopback port."""

    def __init__(self, home, *flags, command=None, cwd=ROOT, **variables):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.home, self.url, self.cwd = Path(home), f"http://localhost:{self.port}", cwd
        start = command or [sys.executable, "-m", "streamlit", "run", "app/main.py"]
        self.command = [*start, f"--server.port={self.port}", "--server.headless=true", *flags]
        self.variables = os.environ | {"FEWSHOT_HOME": str(home)} | variables

    def start(self):
        self.process = subprocess.Popen(self.command, cwd=self.cwd, env=self.variables, stdout=subprocess.DEVNULL)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(1200):
            assert self.process.poll() is None, "the server exited"
            try:
                direct.open(f"http://127.0.0.1:{self.port}/_stcore/health").close()
                return self
            except OSError:
                time.sleep(0.05)
        raise TimeoutError("the server didn't start")

    def kill(self, *_):
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, kill


def settle(page):
    """Wait until the page's script has run to its end."""
    idle = '[data-testid="stApp"][data-test-script-state="notRunning"]'
    for _ in range(2):
        page.wait_for_timeout(250)
        page.wait_for_selector(idle)


def upload(page, key, files):
    """Give an `uploads.intake` widget paths, or a dict of name to bytes."""
    if isinstance(files, dict):
        files = [{"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in files.items()]
    settle(page)
    page.locator(f".st-key-{key}_upload input[type=file]").set_input_files(files)


def choose(page, label, option):
    """Pick from a select box."""
    settle(page)
    box = page.get_by_role("combobox", name=label)
    box.click()
    box.fill(option)
    page.get_by_role("option", name=option, exact=True).click()
    settle(page)
