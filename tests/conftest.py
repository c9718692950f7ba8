import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import hypothesis
import pytest
from huggingface_hub import constants
from playwright.sync_api import expect

import fewshot
from benchmarks.browser import Server, chromium
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.hub import LONGEST_TIMEOUT
from fewshot.runtime.memory import collect_less_often
from fewshot.tasks import store as task_store

# Tests run side by side, and threads that spin while they wait would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# The tests start many processes that each fill a gigabyte. With huge pages, glibc needs a fraction of the page faults.
os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
# timm downloads by itself, with this timeout.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_TIMEOUT)
collect_less_often()
PATIENCE = int(os.environ.get("BROWSER_PATIENCE_MS", "90000"))
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("seeded")

BROWSER_FLAGS = [
    "--disable-gpu-compositing",  # an emulated GPU draws more slowly than plain software
    "--disable-gpu-rasterization",
]
# A spinner that is drawn sixty times a second takes the processor from the server that it waits for.
NO_ANIMATIONS = """
const still = new CSSStyleSheet();
still.replaceSync("*, ::before, ::after { animation-duration: 0s !important; transition-duration: 0s !important; }");
document.adoptedStyleSheets.push(still);
"""


def pytest_collection_modifyitems(items):
    """The tests of the shared server come first, and then those that start a server of their own.

    Each worker begins with a stretch of the list, and an idle one takes tests from the end of another's. So the
    longest tests start early, and mostly one worker alone runs a browser and warms a server.
    """
    items.sort(key=lambda item: ("server" not in item.fixturenames, "page" not in item.fixturenames))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch) -> Path:
    """Every test has a data folder of its own."""
    monkeypatch.setenv("FEWSHOT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def dino():
    return fewshot.load_encoder("dinov2-s")


@pytest.fixture(scope="session")
def default():
    return fewshot.load_encoder()


@pytest.fixture(scope="session")
def small():
    return fewshot.load_encoder("setfeat4-64")


@pytest.fixture(scope="session")
def coarse(small):
    """The small encoder at 32 pixels, for tests of many photos whose answers needn't be right. It is far quicker."""
    card = replace(small.card, name="coarse", preprocessing=small.card.preprocessing | {"size": 32})
    return Encoder(Checkpoint(card, small.checkpoint.weights))


@pytest.fixture(scope="session")
def browser():
    expect.set_options(timeout=PATIENCE)
    with chromium(*BROWSER_FLAGS) as launched:
        yield launched


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One running app for all browser tests. Each browser works in a task of its own."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def open_task(page, server, monkeypatch):
    """Stores a task on the shared server and opens it. Gives a function that loads it as it is by then."""
    monkeypatch.setenv("FEWSHOT_HOME", str(server.home))

    def store_and_open(task, address="?"):
        task_id = task_store.create(task).id
        page.goto(f"{server.url}/{address}task={task_id}")
        return partial(task_store.load, task_id)

    return store_and_open


@pytest.fixture
def page(browser):
    """A fresh browser. The test fails if it ends on a traceback."""
    context = browser.new_context(viewport={"width": 1440, "height": 1000})
    context.set_default_timeout(PATIENCE)
    context.add_init_script(NO_ANIMATIONS)
    opened = context.new_page()
    yield opened
    tracebacks = opened.get_by_test_id("stException").all_inner_texts()
    context.close()
    assert not tracebacks
