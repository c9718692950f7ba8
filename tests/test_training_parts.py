"""The trainer's pieces, on numbers that can be checked."""

import math
from collections import Counter
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as some
from PIL import Image

from fewshot.data.labelled import Labelled
from fewshot.encoders.setfeat.mappers import ConvMappers, LinearMappers
from fewshot.errors import InputError, StorageError
from fewshot.photos.sources import as_photo
from fewshot.splits import read_dataset
from fewshot.training import images as store
from fewshot.training.augment import augment, reframe, rotate_half
from fewshot.training.classes import divide, thin
from fewshot.training.failures import explain
from fewshot.training.losses import episode_loss, overlap_loss, ranking_loss
from fewshot.training.optimiser import rate_factor
from fewshot.training.recipes import Stage
from fewshot.training.sampling import draws
from fewshot.training.settings import RunSettings, checked, listed_path, parse_layout
from training_helpers import write_classes

CPU = torch.device("cpu")
STAGE = Stage("stage", "sgd", 0.1, batch=8)
SIZES = some.lists(some.integers(2, 20), min_size=4, max_size=30)


def labelled(sizes):
    labels = [f"c{label}" for label, size in enumerate(sizes) for _ in range(size)]
    return Labelled([as_photo(b"", str(index)) for index in range(len(labels))], labels)


@given(SIZES, some.integers(0, 99))
def test_dividing_keeps_every_image_and_shares_no_class(sizes, seed):
    train, val = divide({"all": labelled(sizes)}, seed)
    assert not set(train.labels) & set(val.labels)
    assert len(train.labels) + len(val.labels) == sum(sizes)
    assert len(set(train.labels)) >= len(set(val.labels)) >= 2


@given(SIZES, some.integers(12, 200), some.integers(2, 20))
def test_thinning_keeps_to_its_limits_and_leaves_usable_classes(sizes, total, per_class):
    kept = thin(labelled(sizes), total, per_class, 0)
    counts = Counter(kept.labels)
    possible = min(total, sum(min(size, per_class) for size in sizes))
    assert possible - 1 <= len(set(kept.photos)) == len(kept.photos) <= total
    assert len(counts) >= 2
    assert 2 <= min(counts.values()) <= max(counts.values()) <= per_class


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"all": labelled([5, 5, 5, 1])}, "at least 4 classes .* has 3"),
        ({"train": labelled([5, 5]), "val": labelled([5, 5])}, "“c0” is in both train and val"),
        ({"test": labelled([5] * 9)}, "only test"),
    ],
)
def test_bad_data_is_refused(parts, message):
    with pytest.raises(InputError, match=message):
        divide(parts)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"devices": ("cuda:63",)}, "no device 'cuda:63'"),
        ({"devices": ("cpu", "cpu")}, "different CUDA cards"),
        ({"encoder": "nothing"}, "no encoder"),
        ({"recipe": "quick"}, "no recipe"),
        ({"recipe": "tuned"}, "no architecture 'dinov2-siglip2'"),
        ({"recipe": "adapt", "encoder": "setfeat12"}, "starts from a dinov2"),
        ({"recipe": "finetune", "encoder": "conv4-64"}, "no shipped weights"),
        ({"encoder": "conv4-64", "layout": (1, 1, 1, 1)}, "single vector"),
        ({"layout": (1, 1, 1, 1)}, "layout is fixed"),
        ({"metric": "simplex"}, "not the metric"),
        ({"batch": 1}, "batch is from 4"),
        ({"learning_rate": math.nan}, "learning rate"),
        ({"epochs": 3}, "in steps, not epochs"),
        ({"steps": 0}, "nothing to train"),
        ({"out": "."}, "is a folder"),
    ],
)
def test_bad_settings_are_refused(tmp_path, choices, message):
    with pytest.raises(InputError, match=message):
        checked(RunSettings(**{"out": str(tmp_path / "out.safetensors")} | choices))


@pytest.mark.parametrize("name", ["", "../up", "a/b", "a\\b", ".hidden", "x" * 61, "Dinov2-S", "a\n"])
def test_a_name_is_never_a_path_or_a_shipped_encoder(name):
    with pytest.raises(InputError):
        listed_path(name)


def test_layouts():
    assert parse_layout("0-0-0-10") == (0, 0, 0, 10)
    with pytest.raises(InputError, match="four blocks"):
        parse_layout("1-2")


@given(some.integers(8, 60), some.integers(0, 99))
def test_an_epoch_sees_every_image_and_processes_share_its_batches(count, seed):
    labels, steps = torch.zeros(count, dtype=torch.long), range(math.ceil(count / 8))
    alone = list(draws(labels, STAGE, seed, steps))
    assert set(torch.cat(alone).tolist()) == set(range(count))
    halves = [torch.stack(list(draws(labels, STAGE, seed, steps, rank, 2))) for rank in (0, 1)]
    assert torch.equal(torch.cat(halves, 1), torch.stack(alone))


@given(SIZES, some.sampled_from([0, 2, 4]), some.integers(1, 19))
def test_draws_depend_only_on_the_step(sizes, per_class, resumed):
    labels, stage = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes)), replace(STAGE, per_class=per_class)
    whole = torch.stack(list(draws(labels, stage, 1, range(20))))
    assert torch.equal(whole[resumed:], torch.stack(list(draws(labels, stage, 1, range(resumed, 20)))))
    for episode in labels[whole].unflatten(1, (-1, per_class)) if per_class else ():
        assert (episode == episode[:, :1]).all()
        assert len(episode.unique()) == len(episode)


@given(some.integers(2, 5), some.integers(2, 4))
def test_the_episode_loss_is_the_mean_over_every_choice_of_example(way, per_class):
    logits = torch.randn(way * per_class, way * per_class, generator=torch.Generator().manual_seed(way))
    pairs = [(query, example) for query in range(per_class) for example in range(per_class) if query != example]
    each = [
        F.cross_entropy(logits[query::per_class, example::per_class], torch.arange(way)) for query, example in pairs
    ]
    assert episode_loss(logits, per_class) == pytest.approx(float(torch.stack(each).mean()), abs=1e-5)


def test_overlap_and_ranking_losses_by_hand():
    twins_and_a_loner = torch.tensor([[[1.0, 0], [1, 0], [0, 1]]])
    assert overlap_loss([twins_and_a_loner, torch.ones(1, 1, 2)], 0.7) == pytest.approx(0.3 / 3)
    teacher = torch.zeros(3, 3)
    assert ranking_loss(teacher + 5 * torch.eye(3) + 1, teacher) == pytest.approx(0, abs=1e-6)
    assert ranking_loss(torch.tensor([[0, math.log(3), 0], [0, 0, 0], [0, 0, 0]]), teacher) == pytest.approx(
        math.log(4 / 3) / 6, abs=1e-6
    )


def test_schedules():
    assert [rate_factor("cosine", step, 100) for step in (0, 50)] == pytest.approx([1 / 3, 0.5])
    assert [rate_factor("staircase", epoch, 200) for epoch in (29, 30, 61)] == pytest.approx([1, 0.2, 0.04])


@pytest.mark.parametrize("kind", [LinearMappers, lambda *shape: ConvMappers(*shape, residual=True)])
def test_sampled_positions_estimate_the_exact_vectors(kind):
    torch.manual_seed(0)
    mappers, x = kind(3, 6, 8).eval().requires_grad_(False), torch.rand(2, 6, 6, 6) * 2
    vectors, attention = mappers.sampled(x, 36)
    assert torch.allclose(vectors, mappers(x), atol=1e-5)
    assert torch.allclose(attention, mappers.attention(x).flatten(2), atol=1e-6)
    estimates = torch.stack([mappers.sampled(x, 12)[0] for _ in range(200)])
    assert estimates.std(0).max() > 1e-3
    assert torch.allclose(estimates.mean(0), vectors, atol=0.06)


def test_shifts_move_whole_pixels_and_crops_keep_the_source_s_detail():
    torch.manual_seed(0)
    stripes = (torch.arange(168) % 2).float().expand(64, 3, 168, 168)
    with torch.autocast("cpu", torch.bfloat16):
        shifted = reframe(stripes[..., :84, :84], 84, 0.0, True)
    assert torch.allclose(shifted, shifted.round(), atol=1e-3)
    # Shrunk first, these stripes would be a flat grey.
    assert reframe(stripes, 84, 1.0, True).std((1, 2, 3)).median() > 0.2


def test_augmentation_stays_in_range_and_mirrors_only_if_allowed():
    torch.manual_seed(0)
    ramp = (torch.arange(84) * 2).to(torch.uint8).expand(64, 3, 84, 84)
    for flip, expected in ((False, {True}), (True, {True, False})):
        images = augment(ramp, 84, 0.5, flip)
        assert 0 <= images.min() <= images.max() <= 1
        assert set((images[:, 0, 40, 60] > images[:, 0, 40, 20]).tolist()) == expected


def test_rotations_are_labelled():
    images = torch.rand(13, 3, 4, 4)
    turned, turns = rotate_half(images)
    assert turns.bincount().tolist() == [7, 2, 2, 2]
    assert all(torch.equal(one.rot90(int(k), (1, 2)), new) for one, k, new in zip(images, turns, turned, strict=True))


def test_a_store_passes_over_bad_files_and_streams_what_it_would_hold(tmp_path):
    folder = write_classes(tmp_path / "data", 3, 2)
    (folder / "class 1" / "0.png").write_bytes(b"not an image")
    data = read_dataset(folder)["all"]
    problems = store.write_store(tmp_path / "s", data, store.pixel_rows(data.photos, 32), "Training", {})
    assert ["not an image" in problems[0], "“class 1” has only one" in problems[1]] == [True, True]
    images, order = store.Store(tmp_path / "s"), [torch.randperm(4) for _ in range(20)]
    assert (images.classes, images.labels.tolist()) == (["class 0", "class 2"], [0, 0, 1, 1])
    last = Image.open(folder / "class 2" / "1.png")
    assert images.read(torch.tensor([3]))[0].permute(1, 2, 0).numpy().tobytes() == last.tobytes()
    streamed = list(images.feed(order, CPU))
    images.keep_on(CPU)
    for draw, *batches in zip(order, streamed, images.feed(order, CPU), strict=True):
        for pixels, labels in batches:
            assert torch.equal(pixels, images.read(draw))
            assert torch.equal(labels, images.labels[draw])


@pytest.mark.parametrize(("side", "kept"), [(32, 84), (120, 120), (800, 168)])
def test_large_images_are_kept_large_enough_to_crop(side, kept):
    assert store.crop_side(Labelled([as_photo(Image.new("RGB", (side * 2, side)))], ["a"]), 84) == kept


def test_failures_are_explained():
    with pytest.raises(RuntimeError) as real:
        torch.empty(2**60, dtype=torch.uint8)
    assert explain(real.value).cause == "The machine ran out of memory."
    assert explain(torch.OutOfMemoryError("CUDA out of memory.")).cause == "The GPU ran out of memory."
    full = StorageError("Can't write x.")
    full.__cause__ = OSError(28, "No space left on device")
    assert "Free some space" in explain(full).advice
