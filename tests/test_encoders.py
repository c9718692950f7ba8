from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image, ImageOps

import fewshot
from benchmarks.backbones import siglip_for_timm
from fewshot import InputError
from fewshot.classifier.model import Model
from fewshot.encoders import checkpoint
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.hub import pretrained_weights
from fewshot.encoders.network import build_network
from fewshot.encoders.registry import ENCODERS, UNTRAINED_ENCODERS, checkpoint_path
from fewshot.encoders.setfeat.network import new_card
from fewshot.photos.decoding import load_image
from fewshot.runtime.lanes import in_lanes
from fewshot.storage import cache
from helpers import EXAMPLES, QUERIES, ROOT, labels_of, noise, saved


def untrained(name, layout=None):
    torch.manual_seed(0)
    card = new_card(name, layout)
    return Checkpoint(card, build_network(card).state_dict())


@pytest.mark.parametrize("name", [*ENCODERS, *UNTRAINED_ENCODERS])
def test_contract(name, tmp_path):
    encoder = fewshot.load_encoder(name) if name in ENCODERS else Encoder(untrained(name))
    edge = Image.open(EXAMPLES[0]).resize((900, 300))
    marked = edge.copy()
    marked.paste("red", (0, 0, 100, 300))
    images = [EXAMPLES[0], EXAMPLES[0].read_bytes(), Image.open(EXAMPLES[0]), edge, marked, Image.new("RGB", (1, 1))]
    sets = encoder.encode(images)
    assert sets.shape == (6, 10 if name.startswith(("setfeat", "dino")) else 1, encoder.dim)
    assert sets.dtype == torch.float32
    assert sets.isfinite().all()
    assert torch.allclose(encoder.run(encoder.pixels(images[1])[None])[0], sets[0], atol=0.02 * sets[0].abs().max())
    assert torch.cosine_similarity(sets[0], sets[2], dim=-1).min() > 0.995
    assert not torch.equal(sets[3], sets[4]), "the edges of a wide photo are seen"
    assert encoder.encode([]).shape == (0, *sets.shape[1:])

    pixels = encoder.pixels(edge)[None]
    encoder.checkpoint.save(tmp_path / "copy.safetensors")
    alone = fewshot.load_encoder(tmp_path / "copy.safetensors").run(pixels)[0]
    assert torch.cosine_similarity(alone, sets[3], dim=-1).min() > 0.999, "a copy, outside any batch, agrees"
    attention = encoder.network.attention(encoder.normalise(pixels))
    assert [float(one.sum()) for one in attention] == pytest.approx([1] * encoder.mappers, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "count"),
    [("setfeat4-64", 236_480), ("setfeat4-512", 1_583_304), ("setfeat12", 12_298_628), ("setfeat12-star", 11_465_700)],
)
def test_parameter_counts(name, count):
    assert sum(parameter.numel() for parameter in build_network(new_card(name)).parameters()) == count


@pytest.mark.parametrize("layout", [(2, 2, 3, 3), (1, 1, 1, 1), (0, 0, 0, 10), (0, 3, 0, 0)])
def test_any_layout(layout):
    assert Encoder(untrained("setfeat4-512", layout)).encode([noise(0)]).shape == (1, sum(layout), 200)


@pytest.mark.parametrize("name", ["setfeat4-64", "setfeat4-512", "setfeat12"])
def test_mappers_equal_attention_written_out_as_in_the_paper(name):
    from benchmarks.plain_setfeat import plain_setfeat

    encoder = fewshot.load_encoder(checkpoint_path(name), precision="fp32", device="cpu")  # without our centring
    pixels = torch.stack([encoder.pixels(path) for path in EXAMPLES[:2]])
    expected = plain_setfeat(encoder.checkpoint)(encoder.normalise(pixels))
    assert torch.cosine_similarity(encoder.run(pixels), expected, dim=-1).min() > 0.9999


def test_lanes_keep_the_order_and_leave_other_threads_their_cores():
    threads = torch.get_num_threads()
    assert in_lanes(lambda n: (n, torch.is_grad_enabled()), range(20)) == [(n, False) for n in range(20)]
    assert ThreadPoolExecutor().submit(torch.get_num_threads).result() == torch.get_num_threads() == threads


def test_the_whole_image_window_is_timms_class_token():
    import timm

    encoder = fewshot.load_encoder("dinov2-s", precision="fp32", device="cpu")
    network, pixels = encoder.network, encoder.normalise(encoder.pixels(EXAMPLES[0])[None])
    tokens = network.backbone(pixels)[..., network.parts["token"]]
    reference = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224).eval()(pixels)
    cosines = torch.cosine_similarity(tokens[0], reference, dim=-1)
    assert cosines[0] > 0.9999
    assert cosines[1:].max() < 0.999


def test_bad_names_and_checkpoints_get_clear_messages(tmp_path, monkeypatch):
    good = untrained("conv4-64")
    data = good.to_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "VERSION", 2)
        newer = good.to_bytes()
    torch.save(good.weights, tmp_path / "pickled")
    files = {
        "damaged": data[:-9],
        "checksum": data[:-1] + bytes([data[-1] ^ 1]),
        "newer": newer,
        "not a Fewshot Explorer checkpoint": safetensors.torch.save(good.weights),
        "is not a Fewshot": (tmp_path / "pickled").read_bytes(),
        "damaged, or": Checkpoint(good.card, {"other": torch.ones(1)}).to_bytes(),
    }
    for cause, content in files.items():
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            fewshot.load_encoder(tmp_path / "file")
    for name, cause in (("dino", "Choose from: dinov2-s"), ("resnet12", "fewshot train")):
        with pytest.raises(InputError, match=cause):
            fewshot.load_encoder(name)


def test_the_cache_follows_content_and_weights(tmp_path, small, monkeypatch):
    path = tmp_path / "photo.png"
    path.write_bytes(saved(noise(1)))
    first = small.encode([path])
    path.write_bytes(saved(noise(2)))
    assert not torch.equal(small.encode([path]), first)
    assert not torch.equal(Encoder(untrained("setfeat4-64")).encode([saved(noise(1))]), first)
    monkeypatch.setattr(small, "run", None)
    small.encode([saved(noise(1))]).zero_()
    assert torch.equal(small.encode([saved(noise(1))]), first)


def test_the_cache_is_bounded_and_outlives_damage(home):
    store, keys = (
        cache.FeatureCache(memory_bytes=50_000, disk_bytes=600_000),
        [cache.cache_key(str(n)) for n in range(100)],
    )
    for number, key in enumerate(keys):
        store.put({key: np.full(4000, number, np.float32)})
    file = next(home.glob("cache/*.sqlite"))
    kept = cache.FeatureCache().get(keys)
    assert file.stat().st_size < 700_000
    assert keys[0] not in kept
    assert kept[keys[99]][0] == 99

    file.write_bytes(file.read_bytes().replace(np.full(8, 99, np.float32).tobytes(), bytes(32), 1))
    assert cache.FeatureCache().get(keys[99:]) == {}
    file.write_bytes(b"not a database" * 100)
    assert cache.FeatureCache().get(keys[98:]) == {}
    store.put({keys[0]: np.ones(3, np.float32)})
    assert list(cache.FeatureCache().get(keys[:1])) == keys[:1]


@pytest.mark.parametrize("name", ["dinov2-s", "setfeat12", "setfeat4-512", "setfeat4-64"])
def test_the_shipped_weights_give_their_reference_features(name):
    expected = safetensors.torch.load_file(ROOT / "tests/inputs/expected/features.safetensors")[name].float()
    found = fewshot.load_encoder(checkpoint_path(name), device="cpu", precision="fp32").encode(EXAMPLES[:1])
    assert torch.cosine_similarity(found.view_as(expected), expected, dim=-1).min() > 0.9999


def test_the_defaults_second_half_is_siglips_own_vector():
    reference = timm.create_model("vit_base_patch16_siglip_224", pretrained=False, act_layer="gelu_tanh").eval()
    encoder = fewshot.load_encoder(device="cpu", precision="fp32")
    weights = pretrained_weights(encoder.network.downloads(encoder.card)[1], prefix="vision_model.")
    reference.load_state_dict(siglip_for_timm(weights))
    with torch.no_grad():
        expected = reference(encoder.pixels(EXAMPLES[0])[None] / 127.5 - 1)
    assert torch.cosine_similarity(encoder.network.meaning(encoder.encode(EXAMPLES[:1])[:, 0]), expected) > 0.9995


def test_encoding_needs_no_writable_folder(small, home: Path):
    home.write_text("a file where the folder should be")
    assert small.encode([noise(77)]).isfinite().all()


def test_centred_mappers_let_the_best_pair_decide_and_still_tell_left_from_right(small):
    scores = {
        metric: Model(small, metric).fit(EXAMPLES, labels_of(EXAMPLES)).score(QUERIES, labels_of(QUERIES))
        for metric in ("sum-min", "min-min")
    }
    assert scores["min-min"] > scores["sum-min"] - 0.1
    photo = load_image(EXAMPLES[0])
    assert Model(small).fit([photo, ImageOps.mirror(photo)], "lr").predict([photo.resize((150, 150))]) == ["l"]
