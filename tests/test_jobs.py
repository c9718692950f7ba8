"""Jobs as real processes: queued, stopped, killed, failed and resumed."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

import fewshot
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.errors import InputError
from fewshot.jobs import control, devices
from fewshot.jobs.folder import Job, JobFolder, Status, find_job, jobs_folder, list_jobs
from fewshot.jobs.supervisor import trainer_command
from fewshot.splits import read_dataset
from fewshot.training.settings import RunSettings, listed_path
from helpers import run_cli
from training_helpers import TINY, ended, processes_of, same_weights, wait_for, write_classes, write_parts


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("data"))


@pytest.fixture(autouse=True)
def no_job_is_left(home):
    yield
    for job in list_jobs():
        with suppress(InputError):
            control.stop(job)
        ended(job)


def start(data, name, **choices):
    return control.start(RunSettings(str(data), str(listed_path(name)), **TINY | choices))


def saved_again(job):
    """Wait until the job has written a newer state."""

    def stamp():
        return job.folder.state.exists() and job.folder.state.stat().st_mtime_ns

    before = stamp()
    return wait_for(job, lambda _: stamp() != before)


def test_a_job_that_is_killed_and_stopped_ends_with_the_weights_of_an_unbroken_one(data):
    job = start(data, "broken", epochs=20, steps=20)
    unbroken = start(data, "unbroken", epochs=20, steps=20)
    saved_again(job)
    assert find_job("unbroken").summary() == "Waiting for its turn on cpu."
    processes_of(job)["trainer"].kill()
    assert "killed (signal 9" in ended(job).status.cause
    assert control.resume(job).state == "queued"
    assert ended(unbroken).state == "finished"

    saved_again(job)
    processes_of(job)["supervisor"].kill()
    assert "killed, or the machine was restarted" in ended(job).status.cause
    wait_for(job, lambda _: not processes_of(job))  # its trainer goes with it

    saved_again(control.resume(job))
    assert "has stopped" in run_cli("jobs", "stop", "broken").stdout
    resumed = run_cli("jobs", "resume", job.id, "--follow")
    assert resumed.returncode == 0
    assert run_cli("jobs", "logs", job.id).stdout.count("Resuming from step") == 3
    job, unbroken = ended(job), ended(unbroken)
    assert same_weights(*(Checkpoint.load(one.settings.out).weights for one in (job, unbroken)))
    assert job.metrics.losses == unbroken.metrics.losses
    assert not list(job.folder.path.rglob("*.part"))

    control.delete(unbroken)
    control.delete(job, with_checkpoint=True)
    assert (list_jobs(), listed_path("broken").exists(), listed_path("unbroken").exists()) == ([], False, True)
    with pytest.raises(InputError, match="already an encoder"):
        start(data, "unbroken")


def test_train_splits_class_folders_and_names_a_bad_file(tmp_path):
    data, out = write_classes(tmp_path / "it's $(data)", 6), tmp_path / "new" / "small.safetensors"
    (data / "class 0" / "bad.png").write_bytes(b"")
    done = run_cli("train", data, "--encoder", "conv4-64", "--out", out, "--epochs", 1, "--steps", 2, "--batch", 8)
    assert done.returncode == 0, done.stderr
    assert "bad.png: the file is empty" in done.stdout
    assert fewshot.load_encoder(out).encode(data / "class 0" / "0.png").shape == (1, 1, 64)
    assert run_cli("jobs").stdout.splitlines()[1].split()[1:4] == ["small", "finished", "tuned"]


def test_bad_data_is_refused_before_launch(tmp_path):
    refused = run_cli("train", write_classes(tmp_path / "data", 3), "--name", "mine")
    assert (refused.returncode, list_jobs()) == (2, [])
    assert "at least 4 classes" in refused.stderr


def test_a_nan_fails_the_job_and_uploads_are_copied_into_it(data):
    parts = read_dataset(data)
    parts["train"].labels = [f"../{label}" for label in parts["train"].labels]
    job = ended(control.start(RunSettings(out=str(listed_path("nan")), **TINY, learning_rate=1e30), parts))
    assert job.metrics.data.startswith("24 images of 6 classes")
    assert (job.state, "NaN" in job.status.cause, "lower learning rate" in job.status.advice) == ("failed", True, True)
    assert not listed_path("nan").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
def test_a_full_disk_fails_the_job_and_leaves_no_part_of_a_file(data):
    job = start(data, "full", epochs=1, steps=1)
    wait_for(job, lambda _: "trainer" in processes_of(job))
    processes_of(job)["trainer"].rlimit(psutil.RLIMIT_FSIZE, (800_000, 800_000))  # too small for its state
    job = ended(job)
    assert (job.state, job.status.cause[:17]) == ("failed", "The disk is full.")
    assert not job.folder.state.exists()
    assert not list(job.folder.path.rglob("*.part"))


def test_jobs_wait_for_a_device_and_ctrl_c_stops_one(data):
    holder = JobFolder(jobs_folder() / "holder")
    holder.save_settings(RunSettings(out="held", devices=("cpu",)))
    holder.save_status(Status("running"))
    with holder.lock():
        command = [sys.executable, "-m", "fewshot", "train", str(data), "--name", "mine", "--device", "cpu"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            job = find_job(next(line for line in process.stderr if line.startswith("Job")).split()[1].strip(","))
            for refused in (control.resume, control.delete, lambda _: start(data, "mine")):
                with pytest.raises(InputError, match=r"is queued|still running|already making"):
                    refused(job)
            process.send_signal(signal.SIGINT)
            assert f"fewshot jobs resume {job.id}" in process.stderr.read()
        assert (ended(job).state, job.folder.log.exists()) == ("stopped", False)


def test_a_dead_job_is_failed_and_stopping_it_signals_nothing(monkeypatch):
    folder = JobFolder(jobs_folder() / "dead")
    folder.save_settings(RunSettings(out="dead", devices=("cpu",)))
    folder.save_status(Status("running"))
    monkeypatch.delattr(os, "kill")
    assert Job.read(folder.path).state == "failed"
    with pytest.raises(InputError, match="not running"):
        control.stop(Job.read(folder.path))


@pytest.mark.parametrize(
    ("content", "message"), [("{", "damaged"), (json.dumps({"format": "fewshot-job", "version": 9}), "newer")]
)
def test_an_unreadable_job_can_be_seen_and_deleted(content, message):
    (jobs_folder() / "odd").mkdir(parents=True)
    (jobs_folder() / "odd" / "job.json").write_text(content)
    assert message in find_job("odd").summary()
    control.delete(find_job("odd"))
    assert not (jobs_folder() / "odd").exists()


def test_several_cards_go_through_torchrun(tmp_path):
    folder, settings = JobFolder(tmp_path), RunSettings(devices=("cuda:0",))
    folder.save_settings(settings)
    assert "torch.distributed.run" not in trainer_command(folder)
    folder.save_settings(replace(settings, devices=("cuda:0", "cuda:2")))
    assert {"torch.distributed.run", "--nproc-per-node=2"} < set(trainer_command(folder))


def test_devices_have_names_and_free_memory():
    assert all(0 < one.free <= one.total and one.name for one in [devices.processor(), *devices._probe()])
