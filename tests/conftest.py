import os
from functools import partial
from pathlib import Path

import hypothesis
import pytest
from playwright.sync_api import expect

import fewshot
from benchmarks.browser import Server, chromium
from fewshot.tasks import store as task_store

# Tests run side by side, and threads that spin while they wait would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
PATIENCE = int(os.environ.get("BROWSER_PATIENCE_MS", "90000"))
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("seeded")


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
def browser():
    expect.set_options(timeout=PATIENCE)
    with chromium() as launched:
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
    opened = context.new_page()
    yield opened
    tracebacks = opened.get_by_test_id("stException").all_inner_texts()
    context.close()
    assert not tracebacks
