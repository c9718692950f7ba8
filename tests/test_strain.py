"""Crashes, broken disks and broken downloads: nothing is lost, and no page shows a traceback."""

import http.server
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import safetensors.torch
import torch
from playwright.sync_api import expect

from fewshot.encoders.registry import trained_folder
from fewshot.photos.sources import as_photo
from fewshot.tasks import store as task_store
from fewshot.tasks.record import to_record
from fewshot.tasks.samples import sample_task
from fewshot.tasks.settings import TaskSettings
from helpers import EXAMPLES, ROOT, Server, noise, saved, upload
from pages import tile

SAVING = """
import os, sys
from fewshot.tasks import store as task_store
from fewshot.photos.sources import as_photo

calls, sync = iter(range(int(sys.argv[2]))), os.fsync
os.fsync = lambda file: sync(file) if next(calls, None) is not None else os.kill(os.getpid(), 9)
with task_store.edit(sys.argv[1]) as task:
    task.remove_class("bird")
    task.add_queries([as_photo(b"one"), as_photo(b"two")])
"""


@pytest.mark.parametrize("files_written", range(3))
def test_a_kill_during_a_save_leaves_the_task_whole(files_written):
    before = task_store.create(sample_task())
    assert subprocess.run([sys.executable, "-c", SAVING, before.id, str(files_written)]).returncode == -9
    with task_store.edit(before.id) as after:
        assert to_record(after) == to_record(before)
    assert after.examples[0].photo.read() == EXAMPLES[0].read_bytes()


def test_an_unwritable_data_folder_is_named_and_the_sample_still_works(page, home):
    home.write_text("a file where the folder should be")
    with Server(home) as server:
        page.goto(server.url)
        expect(tile(page, "pigface.jpg")).to_have_attribute("data-answer", "flower")
        upload(page, "queries", {"new.png": (ROOT / "tests/inputs/colour.webp").read_bytes()})
        expect(page.get_by_text("Can't write")).to_be_visible()
        expect(tile(page, "pigface.jpg")).to_have_attribute("data-answer", "flower")


def test_a_damaged_checkpoint_or_photo_is_named_on_every_page(page, server, monkeypatch):
    monkeypatch.setenv("FEWSHOT_HOME", str(server.home))
    trained_folder().mkdir(exist_ok=True)
    (trained_folder() / "torn.safetensors").write_bytes(
        (ROOT / "checkpoints/setfeat4-64.safetensors").read_bytes()[:9000]
    )
    task = sample_task()
    task.settings = TaskSettings("torn")
    task_id = task_store.create(task).id
    for path in ("", "objects", "saliency", "map"):
        page.goto(f"{server.url}/{path}?task={task_id}")
        expect(page.get_by_text("the file is damaged").first).to_be_visible()
    (trained_folder() / "torn.safetensors").unlink()

    task = sample_task()
    task.remove_photos(task.queries)
    task.add_queries([as_photo(saved(noise(seed)), f"{seed}.png") for seed in range(900, 904)])
    task = task_store.create(task)
    next(server.home.glob(f"tasks/{task.id}/images/{task.queries[0].photo.digest}")).unlink()
    page.goto(f"{server.url}/?task={task.id}")
    expect(page.get_by_text("No such file")).to_be_visible()
    expect(page.locator(".tile")).to_have_count(3)


FETCHING = """
from fewshot.encoders.hub import HubFile, pretrained_weights
from fewshot.errors import DownloadError
seen = []
try:
    weights = pretrained_weights(HubFile("some/model", "a" * 40), lambda *amounts: seen.append(amounts))
    print(int(weights["ones"].sum()), seen[-1][0] == seen[-1][1] if seen else "cached")
except DownloadError as error:
    print(error)
"""


def test_a_download_cut_off_halfway_is_reported_and_then_made_whole(tmp_path, monkeypatch):
    data, state = safetensors.torch.save({"ones": torch.ones(6_000_000)}), {"cut": True}
    starts = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            for name, value in {"X-Repo-Commit": "a" * 40, "ETag": '"tag"', "Content-Length": len(data)}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            if state["cut"] == "gone" or not self.path.endswith(".safetensors"):
                return self.send_error(403)
            start = int(self.headers.get("Range", "bytes=0-")[6:].split("-")[0])
            starts.append(start)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(data) - start)
            self.end_headers()
            self.wfile.write(data[: len(data) // 2] if state["cut"] else data[start:])
            state["cut"] = state["cut"] and "gone"
            return None

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))

        def fetch():
            return subprocess.check_output([sys.executable, "-c", FETCHING], text=True).strip()

        assert "can't be downloaded" in fetch()
        state["cut"] = False
        assert fetch() == "6000000 True"
        assert starts == [0, 10 * 2**20], "it goes on from the last whole piece"
        Path(next(tmp_path.rglob("model.safetensors"))).write_bytes(data[:100])
        assert fetch() == "6000000 True", "a damaged copy is fetched again"
        hub.shutdown()


def test_a_kill_while_a_task_is_made_leaves_no_photos_behind(home):
    making = (
        SAVING.partition("with task_store")[0] + "from fewshot.tasks.samples import *; task_store.create(sample_task())"
    )
    assert subprocess.run([sys.executable, "-c", making, "", "3"]).returncode == -9
    assert list(home.glob("tasks/*/images/*"))
    task_store.sweep()
    assert list(home.glob("tasks/*")) == []
