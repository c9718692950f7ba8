import torch
from hypothesis import given
from hypothesis import strategies as st

from fewshot import load_image
from fewshot.photos import decoding as images
from fewshot.photos import thumbnails
from fewshot.photos.sources import as_photo, crop
from fewshot.tasks import store as task_store
from fewshot.tasks.task import Task
from helpers import noise, saved


@given(st.integers(1, 700), st.integers(1, 700))
def test_any_shape_gives_a_square(width, height):
    assert load_image(thumbnails.thumbnail(as_photo(noise(0, (width, height))))).size == (thumbnails.SIDE,) * 2


def test_an_upload_is_decoded_once_and_gives_the_same_pixels(dino, monkeypatch):
    data, decoded, decode = saved(noise(11, (1500, 1100)), "JPEG"), [], images._decode
    expected = dino.pixels(data)
    monkeypatch.setattr(images, "_decode", lambda content, *rest: decoded.append(content) or decode(content, *rest))
    task = Task("t")
    task.add_queries([as_photo(data)])
    assert list(thumbnails.problems([task.queries[0].photo])) == [None]
    photo = task_store.create(task).queries[0].photo
    thumbnails.thumbnail(photo)
    assert torch.equal(dino.pixels(photo), expected)
    assert decoded.count(data) == 1
    assert not torch.equal(dino.pixels(crop(photo, (0, 0, 0.5, 0.5))), expected)


def test_a_stored_thumbnail_is_mended_and_goes_with_its_photo(home):
    task = Task("t")
    task.add_queries([as_photo(saved(noise(12)))])
    task = task_store.create(task)
    photo, (file,) = task.queries[0].photo, home.glob("tasks/*/thumbnails/*")
    good = file.read_bytes()
    assert thumbnails.thumbnail(crop(photo, (0, 0, 0.5, 1))) != good
    file.write_bytes(good[:300])
    assert thumbnails.thumbnail(photo) == file.read_bytes() == good
    with task_store.edit(task.id) as task:
        task.remove_photos(task.queries)
    task_store.forget_history(task.id)
    thumbnails.thumbnail(photo)  # as a browser that still shows it would
    assert not file.exists()
