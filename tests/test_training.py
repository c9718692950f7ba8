"""Whole runs, in this process and under torchrun."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import fewshot
from fewshot.encoders.checkpoint import Checkpoint, unpack
from fewshot.encoders.loading import find_checkpoint
from fewshot.encoders.registry import checkpoint_path, trained_encoders
from fewshot.training import learner, run
from fewshot.training.loop import Loop
from fewshot.training.optimiser import rate_factor
from fewshot.training.recipes import stages_of
from fewshot.training.record import Reporter, RunFolder, Stopped
from fewshot.training.settings import ARCHITECTURES, RunSettings, checked, listed_path
from fewshot.training.team import Team
from helpers import EXAMPLES, QUERIES, THINGS, run_cli
from training_helpers import TINY, run_here, same_weights, write_parts


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("data"), images=3)


@pytest.fixture(autouse=True)
def few_episodes(monkeypatch):
    monkeypatch.setattr(learner, "VALIDATION_EPISODES", 40)


def prepared(folder, data, **choices):
    """A learner, ready for the first step of its first stage."""
    settings = checked(RunSettings(str(data), str(folder / "out"), **choices))
    made = run.prepare(settings, Team(torch.device("cpu")), Reporter(RunFolder(folder)))
    made.initialise()
    made.begin(settings.stages(made.card)[0])
    return made


@pytest.mark.parametrize(
    "choices",
    [{"encoder": name} for name in ARCHITECTURES]
    + [{"encoder": "setfeat4-512", "layout": (0, 2, 0, 0), "recipe": "paper", "epochs": 0, "metric": "top-m"}],
    ids=str,
)
def test_a_step_reaches_every_weight_that_it_trains(tmp_path, data, choices):
    """DistributedDataParallel fails on a parameter that gets no gradient."""
    made = prepared(tmp_path, data, batch=4, **choices)
    made(*next(made.feed([torch.tensor([0, 1, 3, 4])]))).backward()
    trained = {name: value.grad for name, value in made.named_parameters() if value.requires_grad}
    assert len(trained) > 8
    assert [name for name, grad in trained.items() if grad is None or not grad.isfinite().all()] == []


def test_the_step_is_one_graph_for_torch_compile(tmp_path, data):
    made = prepared(tmp_path, data, encoder="setfeat4-512", layout=(0, 2, 0, 2), batch=6)
    batch = next(made.feed([torch.arange(6)]))
    results = []
    for step in (made, torch.compile(made, fullgraph=True, dynamic=False, backend="eager")):
        torch.manual_seed(0)
        results.append(step(*batch).detach())
    assert torch.allclose(*results)


def test_both_stages_learn_and_the_best_weights_are_kept(tmp_path, data):
    metrics, checkpoint = run_here(tmp_path, data, **TINY, epochs=15, steps=12)
    assert [step for step, _ in metrics.stages] == [0, 45]
    losses = torch.tensor([loss for step, loss in metrics.losses if step <= 45])
    assert losses[-10:].mean() < losses[:5].mean() - 0.3
    assert metrics.best == max(accuracy for _, accuracy in metrics.accuracies[1:])
    assert checkpoint.card.accuracy["validation"]["after"] == metrics.best
    values = checkpoint.weights["mappers.3.v"]
    assert torch.equal(values[0], values[1])
    again = prepared(tmp_path / "again", data, encoder=str(tmp_path / "out.safetensors"))
    assert again.accuracy() == metrics.best
    assert not RunFolder(tmp_path).images.exists()


@pytest.mark.parametrize("metric", ["match-sum", "min-min", "concat"])
def test_every_metric_trains(tmp_path, data, metric):
    _, checkpoint = run_here(tmp_path, data, **TINY, epochs=0, steps=2, metric=metric)
    start = Checkpoint.load(RunFolder(tmp_path).start)
    assert not torch.equal(checkpoint.weights["blocks.0.conv.weight"], start.weights["blocks.0.conv.weight"].half())
    assert checkpoint.card.accuracy["validation"]["metric"] == metric


@pytest.mark.parametrize(
    ("choices", "stops"),
    [
        (TINY | {"epochs": 2, "steps": 4}, (2, 6, 8)),  # within each stage, and between them
        ({"encoder": "setfeat4-64", "recipe": "separate", "steps": 5, "batch": 8}, (2,)),
    ],
    ids=["tuned", "separate"],
)
def test_stopping_and_resuming_changes_nothing(tmp_path, data, monkeypatch, choices, stops):
    def last_state(self, optimiser):
        save(self, optimiser)
        states[self.report.folder.path.name] = unpack("training-state", 1, self.report.folder.state.read_bytes(), "")[1]

    def update(self, doing, done=0, total=0):
        if total == self.metrics.steps and done + 1 in stops:
            self.folder.stop_request.touch()

    states, save = {}, Loop._save
    monkeypatch.setattr(Loop, "_save", last_state)
    expected, _ = run_here(tmp_path / "unbroken", data, **choices)
    monkeypatch.setattr(Reporter, "update", update)
    for _ in stops:
        with pytest.raises(Stopped):
            run_here(tmp_path / "broken", data, **choices)
        (tmp_path / "broken" / "stop").unlink()
    metrics, _ = run_here(tmp_path / "broken", data, **choices)
    assert same_weights(states["unbroken"], states["broken"])
    assert [loss for _, loss in metrics.losses] == [loss for _, loss in expected.losses]


def test_separating_moves_only_the_mappers_that_share_a_block(tmp_path, data):
    _, checkpoint = run_here(tmp_path, data, encoder="setfeat4-512", recipe="separate", steps=3, batch=8)
    start = Checkpoint.load(checkpoint_path("setfeat4-512"))
    moved = {name for name, value in start.weights.items() if not torch.equal(value, checkpoint.weights[name])}
    assert {name[:9] for name in moved} == {"mappers.1", "mappers.2", "mappers.3"}
    assert not any("running" in name for name in moved)
    assert checkpoint.card.origin["licence"] == start.card.origin["licence"]


@pytest.mark.parametrize("name", ["setfeat4-64", "setfeat4-512", "setfeat12"])
def test_the_shipped_mappers_of_a_block_look_at_different_places(name):
    encoder = fewshot.load_encoder(name)
    pixels = torch.stack([encoder.pixels(path) for path in EXAMPLES[:3]])
    last = F.normalize(torch.stack(encoder.network.attention(encoder.normalise(pixels))[-4:], 1).flatten(2), dim=-1)
    assert (last @ last.mT).triu(1).sum((1, 2)).mean() / 6 < 0.8  # collapsed mappers give 1


def test_a_run_that_does_not_beat_its_start_keeps_it(tmp_path, data, monkeypatch):
    monkeypatch.setattr(learner.Learner, "accuracy", lambda *_: 0.5)
    folder = RunFolder(tmp_path)
    choices = {"encoder": "setfeat4-64", "recipe": "finetune", "steps": 2, "batch": 4}
    folder.save_settings(checked(RunSettings(str(data), str(listed_path("mine")), **choices)))
    assert "didn't beat its start (50.0%" in run.train(folder).outcome()
    assert same_weights(Checkpoint.load(folder.result).weights, find_checkpoint("setfeat4-64").weights)
    assert not trained_encoders()


def test_a_steered_encoder_is_small_and_reads_any_boxes(tmp_path, data, dino, monkeypatch):
    rising = iter(range(100))
    monkeypatch.setattr(learner.Learner, "accuracy", lambda *_: next(rising) / 100)
    monkeypatch.setattr(learner.Learner, "beats", lambda *_: True)
    metrics, checkpoint = run_here(tmp_path, data, encoder="dinov2-s", recipe="steer", steps=12, batch=12, per_class=2)
    assert metrics.losses[-1][1] < metrics.losses[0][1]
    assert len(checkpoint.card.origin["classes"]) == 8
    assert (tmp_path / "out.safetensors").stat().st_size < 1e6
    assert checkpoint.weights["adapter.up"].abs().max() > 0
    assert checkpoint.card.tuning["calibration"] != dino.card.tuning.get("calibration")
    assert checkpoint.card.tuning["rule"] == dino.card.tuning["rule"]

    adapted = fewshot.load_encoder(tmp_path / "out.safetensors")
    network, sets = adapted.network, adapted.encode(EXAMPLES[:1])
    patches = network.trunk(adapted.normalise(adapted.pixels(EXAMPLES[0])[None]))
    steered = network.read(patches, network.boxes[[4, 0, 7]])
    assert F.cosine_similarity(network.head(steered), sets[:, [4, 0, 7]], dim=-1).min() > 0.98
    network.adapter = None
    assert F.cosine_similarity(network.read(patches, network.boxes[[4, 0, 7]]), steered, dim=-1).min() < 0.999


SITE = """
import atexit, os, sys

for name in ("streamlit", "plotly", "captum", "sklearn", "pandas", "timm"):
    sys.modules[name] = None

if "RANK" in os.environ:
    import safetensors.torch
    from fewshot.training.loop import Loop

    def save(self, optimiser, save=Loop._save):
        save(self, optimiser)
        moments = {name: value.contiguous() for name, value in optimiser.state().items()}
        safetensors.torch.save_file(moments, os.environ["SEEN"] + os.environ["RANK"])
        if self.step == 3:
            self.team.agree(0)
            os._exit(1)

    Loop._save = save
"""


def test_two_processes_train_as_one_and_resume_without_the_app_s_libraries(tmp_path, data):
    import safetensors.torch

    (tmp_path / "sitecustomize.py").write_text(SITE)  # which also ends the first try after stage one
    out, outputs = tmp_path / "out.safetensors", []
    for _ in range(2):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
        options = ["--encoder=setfeat4-64", "--layout=0-0-1-2", "--device=cpu", "--batch=8", "--epochs=1", "--steps=3"]
        command = [sys.executable, "-m", *torchrun, "-m", "fewshot", "train", str(data), "--out", str(out), *options]
        variables = os.environ | {"PYTHONPATH": str(tmp_path), "SEEN": str(tmp_path / "seen")}
        outputs.append(subprocess.run(command, capture_output=True, text=True, env=variables))
    first, second = outputs
    assert (first.returncode, second.returncode) == (1, 0), first.stderr + second.stderr
    assert second.stdout.count("Resuming from step 3") == 1
    assert fewshot.load_encoder(out).card.origin["hardware"].startswith("2 × CPU")
    # Each process draws episodes of its own, so only averaged gradients give both the same momentum.
    assert same_weights(*(safetensors.torch.load_file(tmp_path / f"seen{rank}") for rank in (0, 1)))


def test_adapting_leaves_copies_out_reuses_features_and_offers_no_gain_by_chance(tmp_path, monkeypatch):
    data = shutil.copytree(THINGS / "queries", tmp_path / "data")
    for path in list(data.glob("*/*.jpg")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    start = fewshot.load_encoder("dinov2-s")
    list(start.backbone_stream(QUERIES))
    monkeypatch.setattr(type(start.network), "backbone", None)
    metrics, checkpoint = run_here(tmp_path / "run", data, encoder="dinov2-s", steps=20)
    assert metrics.passed_over == len(QUERIES)
    assert metrics.kept_start and same_weights(checkpoint.weights, start.checkpoint.weights)


def test_an_existing_file_is_not_trained_over(tmp_path, data):
    (out := tmp_path / "mine.safetensors").write_bytes(b"precious")
    assert "--force" in run_cli("train", data, "--out", out).stderr
    assert out.read_bytes() == b"precious"


def test_the_paper_recipe_has_the_authors_settings():
    for block, width, episode in (("plain", 64, (45, 9)), ("residual", 512, (60, 6))):
        first, second = stages_of("paper", block, width)
        assert {(one.decay, one.clip, one.smallest_crop) for one in (first, second)} == {(5e-4, None, 0.08)}
        assert (second.batch, second.per_class) == episode
        assert [rate_factor(second.schedule, step, 100) for step in (49, 50, 99)] == [1, 0.2, 0.2]
