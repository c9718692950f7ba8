"""int8 and the compiled runtime: close to floats, the same whatever else is computed, and silent."""

import os
import re
import subprocess
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from huggingface_hub.constants import HF_HUB_CACHE
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import fewshot
from fewshot.encoders.dinov2.adapter import Adapter
from fewshot.encoders.registry import ENCODERS
from fewshot.encoders.windows import inside
from fewshot.runtime.compiled import Compiled
from fewshot.runtime.int8 import to_levels
from fewshot.runtime.levels import fit_levels
from helpers import EXAMPLES, ROOT

pytestmark = pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="int8 needs AVX2")


@pytest.mark.parametrize("name", ENCODERS)
def test_int8_is_close_to_fp32_whatever_else_is_in_the_batch(name):
    quick, exact = (fewshot.load_encoder(name, precision=one, device="cpu") for one in ("int8", "fp32"))
    drawing = Image.new("RGB", (105, 105), "white")
    ImageDraw.Draw(drawing).line([(20, 80), (50, 20), (80, 80), (30, 55)], "black", 2)
    pixels = torch.stack([quick.pixels(one) for one in (EXAMPLES[0], drawing, Image.new("RGB", (9, 9)))])
    sets = quick.run(pixels)
    assert torch.cosine_similarity(sets[:2], exact.run(pixels[:2]), dim=-1).mean(1).min() > 0.97
    assert torch.cosine_similarity(sets[0], quick.run(pixels[:1])[0], dim=-1).min() > 0.999
    assert sets.isfinite().all()
    assert quick.fingerprint != exact.fingerprint


@pytest.mark.parametrize("name", ["dinov2-s", "setfeat12"])
def test_gradients_go_around_int8(name):
    encoder = fewshot.load_encoder(name, precision="int8", device="cpu")
    assert fewshot.mapper_saliency(encoder, EXAMPLES[0], EXAMPLES[1], technique="gradient").flatten(1).std(1).min() > 0


@given(st.integers(0, 999), st.floats(-3, 3), st.floats(-9, 9), st.sampled_from([torch.float32, torch.bfloat16]))
def test_levels_never_wrap_around(seed, shift, magnitude, dtype):
    x = ((torch.randn(300, generator=torch.Generator().manual_seed(seed)) + shift) * 10**magnitude).to(dtype)
    levels, step, zero = to_levels(x)
    assert ((levels.float() - zero) * step - x).abs().max() <= step


def test_no_batch_or_order_changes_a_bit_of_the_compiled_parts(default):
    pixels = default.normalise(torch.stack([default.pixels(one) for one in EXAMPLES[:3]]))
    assert len(default.network.compiled()) == 2
    for compiled in default.network.compiled():
        for together, alone in zip(compiled(pixels.flip(0)), compiled(pixels[:1]), strict=True):
            assert torch.equal(together[-1:], alone)


def test_one_pass_reads_the_windows_as_two_do_with_an_adapter_too():
    torch.manual_seed(0)
    network = fewshot.load_encoder("dinov2-s", precision="fp32", device="cpu").network
    transformer, adapter, pixels = (
        network.transformer,
        Adapter(12, 384, 8).requires_grad_(False),
        torch.randn(1, 3, 224, 224),
    )
    adapter.up.normal_(std=0.05)
    cells, patches = inside(network.boxes, transformer.side), transformer.patches(pixels)
    expected = transformer.windows(patches, cells, adapter)
    assert not torch.allclose(expected, transformer.windows(patches, cells), atol=0.05)
    together = partial(transformer.together, inside=cells, steer=adapter)
    for token, detail in (together(pixels), Compiled(together, pixels, {})(pixels)):
        assert torch.allclose(token, expected, atol=0.01) and torch.allclose(detail, patches.detail, atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_layer_in_int8_bears_inputs_of_any_size_and_a_few_huge_ones(seed):
    torch.manual_seed(seed)
    weight, bias, after_gelu = torch.randn(48, 512), torch.randn(48), seed % 2 == 1
    x = torch.randn(1, 200, 512) * (0.5 + torch.rand(512))
    x = F.gelu(x) if after_gelu else (x + 3 * torch.randn(512)) * 10.0 ** (seed - 2)
    if after_gelu:
        x[0, 0, :3] = 2000
    levels = fit_levels(weight, *x[0].aminmax(dim=0), x[0].mean(0), x[0].var(0), after_gelu)
    assert levels.exact[:3].all() == after_gelu
    (result,), expected = (
        Compiled(lambda one: [F.linear(one, weight, bias)], x, {weight: levels})(x),
        F.linear(x, weight, bias),
    )
    assert (result - expected)[0, 1:].std() < 0.04 * expected[0, 1:].std(0).mean()
    assert torch.cosine_similarity(result, expected, dim=-1).min() > 0.999


ON_ITS_OWN = """
import sys, threading, fewshot, torch
from PIL import Image, ImageDraw
quick, exact = (fewshot.load_encoder("dinov2-s", device="cpu", precision=one) for one in (None, "fp32"))
drawing = Image.new("RGB", (105, 105), "white")
ImageDraw.Draw(drawing).line([(20, 80), (50, 20), (80, 80), (30, 55)], "black", 2)
pixels = torch.stack([quick.pixels("fewshot/samples/scenes/coffee.jpg"), quick.pixels(drawing)])
cosines = torch.cosine_similarity(quick.run(pixels), exact.run(pixels), dim=-1).mean(1)
print(quick.precision, cosines.min().item() > 0.99)
print([name for name in sys.modules if name.startswith("openvino_telemetry.")])
"""


def test_on_plain_avx2_nothing_overflows_and_nothing_reports_home(tmp_path):
    held = {
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "HF_HUB_CACHE": HF_HUB_CACHE,
        "HOME": str(tmp_path),
    }
    output = subprocess.check_output([sys.executable, "-c", ON_ITS_OWN], env=os.environ | held, cwd=ROOT, text=True)
    assert output == "int8 True\n[]\n"
    assert not (tmp_path / "intel").exists()


def test_no_benchmark_or_page_imports_openvino_past_the_guard():
    files = [path for folder in ("app", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    assert [path.name for path in files if re.search(r"^\s*(import|from) openvino", path.read_text(), re.M)] == []
