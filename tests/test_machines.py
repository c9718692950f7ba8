"""Other people's machines, with each outside failure faked."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from fewshot.classifier.estimator import Classifier
from fewshot.encoders.encoder import Encoder
from fewshot.errors import FewshotError, InputError
from fewshot.runtime import devices
from fewshot.storage.files import write_whole
from helpers import EXAMPLES, ROOT, labels_of, noise


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120, cwd=ROOT)


def test_a_card_that_cuda_cant_start_gives_way_to_the_cpu(monkeypatch, caplog):
    def refuse(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.delenv("FEWSHOT_DEVICE", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", refuse)
    monkeypatch.setattr(devices, "device_fault", devices.device_fault.__wrapped__)
    assert devices.pick_device().type == "cpu"
    assert "too old" in caplog.text
    with pytest.raises(InputError, match="too old"):
        devices.pick_device("cuda")


def test_a_full_card_is_no_damaged_checkpoint(small, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(type(small.network), "requires_grad_", full)
    with pytest.raises(FewshotError, match="ran out of memory"):
        Encoder(small.checkpoint)


WITHOUT_KERNELS = """
import sys, torch
class Gone:
    def __getattr__(self, name): raise AttributeError(name)
{}
import fewshot
photos = ["fewshot/samples/things/examples/bird/blackbird.jpg", "fewshot/samples/scenes/coffee.jpg"]
print(fewshot.Classifier("dinov2-s").fit(photos, "ab").predict(photos).tolist())
"""


@pytest.mark.parametrize("lacking", ["torch.ops.mkldnn = torch.ops.onednn = Gone()", "sys.modules['openvino'] = None"])
def test_without_torchs_private_kernels_or_openvino(lacking):
    assert run_python(WITHOUT_KERNELS.format(lacking)).stdout == "['a', 'b']\n"


HOST = """
import warnings, torch, sklearn.base, scipy.special
from PIL import Image
Image.init()
state = lambda: (Image.MAX_IMAGE_PIXELS, list(warnings.filters), dict(Image.OPEN), torch.get_rng_state().tolist())
before = state()
import fewshot
fewshot.load_image("tests/inputs/colour-phone.heic"), fewshot.Classifier, fewshot.load_encoder("setfeat4-64")
print(state() == before)
"""


def test_the_library_changes_nothing_for_its_host():
    assert run_python(HOST).stdout == "True\n"


def test_a_file_that_a_reader_holds_is_replaced_once_it_lets_go(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(13, "Access is denied")] * 3, Path.replace

    def as_windows(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_windows)
    write_whole(tmp_path / "status", b"new")
    assert (tmp_path / "status").read_bytes() == b"new"


def test_mps_gets_one_thread_and_the_plain_layout():
    mps = torch.device("mps")
    with devices.device_lock(mps)(), ThreadPoolExecutor() as pool:
        assert not pool.submit(devices.device_lock(mps)().acquire, timeout=0.01).result()
    assert devices.image_layout(mps) == torch.contiguous_format


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("which", ["small", "dino"])
def test_predicting_after_a_fork(which, request):
    model = Classifier(request.getfixturevalue(which)).fit(EXAMPLES, labels_of(EXAMPLES))
    context, images = multiprocessing.get_context("fork"), [noise(seed) for seed in range(500, 540)]
    results = context.Queue()
    context.Process(target=lambda: results.put(model.predict(images).tolist()), daemon=True).start()
    assert results.get(timeout=60) == model.predict(images).tolist()


def test_a_start_from_any_folder_has_the_same_settings():
    first, second = (ROOT / folder / ".streamlit/config.toml" for folder in (".", "app"))
    assert first.read_text() == second.read_text() and not second.parent.is_symlink()


def test_an_old_python_is_refused_before_an_environment_is_made(tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    done = subprocess.run(["make", "run", "PYTHON=false"], cwd=tmp_path, capture_output=True, text=True)
    assert "Python 3.11 or newer" in done.stderr
    assert not (tmp_path / ".venv").exists()
