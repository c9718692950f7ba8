"""The Train page in a browser, with real jobs."""

import re
import shutil
from contextlib import suppress
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from fewshot.encoders.checkpoint import Checkpoint
from fewshot.errors import InputError
from fewshot.jobs import control
from fewshot.jobs.folder import JobFolder, Status, find_job, jobs_folder, list_jobs
from fewshot.training.record import Metrics
from fewshot.training.settings import RunSettings
from helpers import Server, choose, upload
from pages import fill, press, visit
from training_helpers import ended, wait_for, write_parts

POINTS = "() => document.querySelector('.st-key-run_figures .js-plotly-plot')?.data?.[0].x.length ?? 0"


@pytest.fixture
def own_server(home):
    """Jobs belong to the whole server, and this one gets killed."""
    with Server(home) as running:
        yield running
    for job in list_jobs():
        with suppress(InputError):
            control.stop(job)
        ended(job)


def test_launch_watch_kill_the_server_and_classify_with_the_result(own_server, page, tmp_path):
    page.goto(f"{own_server.url}/train?task=new")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    page.get_by_role("radio", name="Upload", exact=True).click()
    upload(page, "train", shutil.make_archive(tmp_path / "data", "zip", write_parts(tmp_path / "data")))
    expect(page.get_by_text("6 classes (24 images) to train on")).to_be_visible()
    choose(page, "Recipe", "From scratch, tuned")
    choose(page, "Architecture", "conv4-64")
    page.get_by_text("More settings").click()
    for label, value in (("Epochs", 90), ("Steps", 10), ("Batch", 8), ("Name", "a/b")):
        fill(page, label, value)
    visit(page, "Map")
    visit(page, "Train")
    expect(page.get_by_label("Epochs", exact=True)).to_have_value("90")
    page.get_by_role("button", name="Start training").click()
    expect(page.get_by_text("A name is up to 60")).to_be_visible()
    fill(page, "Name", "mine")
    page.get_by_role("button", name="Start training").click()

    page.wait_for_function(f"({POINTS})() > 0")
    page.wait_for_function(f"({POINTS})() > {page.evaluate(POINTS)}")
    own_server.kill()
    done = find_job("mine").metrics.done
    assert wait_for(find_job("mine"), lambda job: job.metrics.done != done).state in ("running", "finished")

    own_server.start()
    page.goto(f"{own_server.url}/train")
    expect(page.locator(".st-key-run_standing")).to_contain_text(re.compile(r"went from [\d.]+% to [\d.]+%"))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert Checkpoint.load(download.value.path()).card.name == "mine"
    page.get_by_role("button", name="Classify with it").click()
    expect(page.get_by_role("heading", name="Classify", exact=True)).to_be_visible()
    expect(page.get_by_text("Now in use: mine")).to_be_visible()
    expect(page.get_by_text("whose class is known")).to_be_visible()


def test_stop_resume_and_delete(own_server, page):
    earlier = JobFolder(jobs_folder() / "20200101-000000-abcd")
    earlier.save_settings(RunSettings("data", "earlier"))
    earlier.save_metrics(Metrics(way=2, before=0.5, best=0.6, kept_start=True))
    earlier.save_status(Status("finished"))
    page.goto(f"{own_server.url}/train")
    box = page.locator(".st-key-run_box")
    expect(box).to_contain_text("the start was kept")
    expect(box.get_by_test_id("stMetricValue").nth(1)).to_have_text("50.0%")
    expect(box.get_by_test_id("stMetricDelta")).to_have_count(0)
    choose(page, "Recipe", "From scratch, as in the paper")
    choose(page, "Architecture", "conv4-64")
    press(page, "Start training", twice=True)
    expect(box.get_by_text("Running", exact=True)).to_be_visible()
    shutil.rmtree(earlier.path)
    (first,) = list_jobs()
    for button, state in (("Stop", "Stopped"), ("Resume", "Running"), ("Stop", "Stopped")):
        box.get_by_role("button", name=button).click()
        expect(box.get_by_text(state, exact=True)).to_be_visible()
    other = JobFolder(jobs_folder() / "20990101-000000-abcd")
    other.save_settings(replace(first.settings, out="other"))
    other.save_status(Status("stopped"))
    box.get_by_role("button", name="Delete").click()
    press(page, "Delete for good", twice=True)
    assert [job.settings.name for job in list_jobs()] == ["other"]


def test_a_forwarded_visitor_finds_training_and_paths_closed(server, page):
    page.set_extra_http_headers({"X-Forwarded-For": "192.0.2.1"})
    page.goto(f"{server.url}/train")
    expect(page.get_by_text("Training is closed")).to_be_visible()
    visit(page, "Episodes")
    expect(page.get_by_role("radio", name="Upload")).to_be_visible()
    expect(page.get_by_role("radio", name="Server folder")).to_have_count(0)


def test_the_operator_opens_only_what_is_listed(monkeypatch):
    from common import access

    monkeypatch.setattr(access, "is_shared", lambda: True)
    monkeypatch.setenv("FEWSHOT_ALLOW", "training, tasks")
    assert [access.allowed(name) for name in ("training", "paths", "tasks")] == [True, False, True]
