import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

import fewshot
from fewshot import InputError, load_image
from fewshot.photos.sources import MAX_BYTES, as_photo, crop
from helpers import EXAMPLES, noise, saved

INPUTS = Path(__file__).with_name("inputs")
GOOD = sorted(path for path in INPUTS.glob("*.*") if not path.name.startswith("refuse"))


def difference(one, other):
    assert one.size == other.size
    return np.abs(np.asarray(one, float) - np.asarray(other.convert("RGB"), float)).mean()


def png(width, height, depth, colour_type, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    body = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", body) + chunk(b"IEND", b"")


@pytest.mark.parametrize("path", GOOD, ids=lambda path: path.name)
@pytest.mark.parametrize("given_as", [str, Path.read_bytes, Image.open])
def test_awkward_files_look_like_clean_ones(path, given_as):
    if given_as is Image.open and "heic" in path.name:
        given_as = pillow_heif.HeifImageFile
    image = load_image(given_as(path))
    assert image.mode == "RGB"
    assert difference(image, Image.open(INPUTS / "expected" / f"{path.stem.split('-')[0]}.png")) < 6


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("refuse-empty.png", "empty"),
        ("refuse-truncated.jpg", "cut short"),
        ("refuse-web-page.jpg", "not an image"),
        ("missing.jpg", "No such file"),
        ("expected", "not a file"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(name, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        load_image(INPUTS / name)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright_and_only_once(kind, orientation):
    upright = np.asarray(noise(0))
    stored = upright.transpose(1, 0, 2) if orientation > 4 else upright
    rows, columns = {2: (1, -1), 3: (-1, -1), 4: (-1, 1), 6: (-1, 1), 7: (-1, -1), 8: (1, -1)}.get(orientation, (1, 1))
    exif = Image.Exif()
    exif[0x0112] = orientation
    image = load_image(saved(Image.fromarray(stored[::rows, ::columns]), kind, exif=exif, lossless=True))
    assert np.array_equal(image, upright)
    assert np.array_equal(load_image(image), upright)
    assert not image.getexif()


def test_a_colour_profile_is_applied_and_a_damaged_one_ignored():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    red = Image.new("RGB", (4, 4), (255, 0, 0))
    assert load_image(saved(red, icc_profile=red_for_blue)).getpixel((0, 0)) == pytest.approx((0, 0, 255), abs=2)
    assert load_image(saved(red, icc_profile=b"nonsense")).getpixel((0, 0)) == (255, 0, 0)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGBA", "RGBX", "CMYK", "YCbCr", "HSV", "LAB"])
def test_ordinary_modes(mode):
    half = Image.new("RGB", (8, 8), "white")
    half.paste((0, 0, 0), (0, 0, 4, 8))
    assert difference(load_image(half.convert("P").convert(mode) if mode == "PA" else half.convert(mode)), half) < 3


def test_twelve_bit_colour_is_not_black():
    values = np.asarray(noise(1))
    data = png(40, 30, 16, 2, [(row.astype(np.uint16) * 16).astype(">u2").tobytes() for row in values])
    assert difference(load_image(data), noise(1)) < 1


def test_float_images_with_gaps_or_no_range():
    values = np.array([[0.5, np.nan, 1.5, np.inf]], np.float32)
    assert np.asarray(load_image(Image.fromarray(values)))[0, :, 0].tolist() == [0, 0, 255, 255]
    assert load_image(Image.new("F", (3, 2), 7.0)).size == (3, 2)


def test_limits_are_met_before_decoding(tmp_path):
    for side in (16_000, 100_000):
        with pytest.raises(InputError, match="250 megapixels"):
            load_image(png(side, side, 8, 0, [b"\0"]))
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 256 MB"):
        load_image(tmp_path / "huge.jpg")


def test_a_200_megapixel_jpeg_opens_reduced():
    data = saved(Image.new("L", (16320, 12240), 90), "JPEG")
    image = load_image(data, at_least=336)
    assert 336 <= min(image.size) < 672
    assert image.getpixel((5, 5)) == (90, 90, 90)


def test_a_crop_of_a_crop_is_taken_from_the_first():
    inner = fewshot.crop(fewshot.crop(noise(2, (40, 40)), (0.5, 0, 1, 0.5)), (0, 0.5, 0.5, 1))
    assert np.array_equal(load_image(inner), np.asarray(noise(2, (40, 40)))[10:20, 20:30])
    with pytest.raises(InputError, match="x0 < x1"):
        fewshot.crop(noise(2), (0.5, 0, 0.2, 1))


def test_digests_tell_apart_images_that_differ_only_in_palette():
    one, other = Image.new("P", (2, 2)), Image.new("P", (2, 2))
    one.putpalette([255, 0, 0])
    other.putpalette([0, 0, 255])
    assert as_photo(one).digest != as_photo(other).digest


@given(st.sampled_from(GOOD), st.integers(0, 10**6), st.integers(0, 255), st.booleans())
def test_damage_gives_an_image_or_an_input_error(path, place, value, cut):
    data = bytearray(path.read_bytes())
    data[place % len(data)] = value
    try:
        assert load_image(bytes(data[: place % len(data)] if cut else data), at_least=32).mode == "RGB"
    except InputError as error:
        assert str(error).startswith("image: ")


def test_white_artwork_and_a_hot_pixel_leave_the_picture_to_be_seen():
    logo = Image.new("RGBA", (60, 60))
    logo.paste("white", (20, 20, 40, 40))
    seen = np.asarray(load_image(saved(logo)), int)
    assert (seen[30, 30] - seen[0, 0]).min() > 60
    sensor = np.linspace(100, 600, 120 * 160).reshape(120, 160).astype(np.uint16)
    sensor[3, 3] = 65535
    assert np.asarray(load_image(saved(Image.fromarray(sensor), "TIFF"))).std() > 30


def test_a_missing_tail_is_forgiven_and_a_cut_file_is_not():
    photo = saved(noise(1, (640, 480)), "JPEG")
    assert all(difference(load_image(photo[:-cut]), load_image(photo)) < 1 for cut in (2, 60))
    pillow_heif.from_pillow(noise(1, (512, 512))).save(tiled := io.BytesIO(), tile_size=128)
    for data in (photo, tiled.getvalue()):
        with pytest.raises(InputError, match="cut short"):
            load_image(data[: len(data) // 2])


def test_arrays_and_tensors_are_images():
    pixels = np.array(noise(3))
    for source in (pixels, pixels / 255, torch.from_numpy(pixels).permute(2, 0, 1)):
        assert np.array_equal(load_image(source), pixels)


def test_two_crops_of_one_opened_file(small):
    for seed in range(10):
        image = Image.open(io.BytesIO(saved(noise(seed, (600, 600)), "JPEG")))
        halves = [fewshot.crop(image, box) for box in ((0, 0, 0.5, 1), (0.5, 0, 1, 1))]
        assert not torch.equal(*small.encode(halves))


def test_a_file_that_is_replaced_during_a_call_leaves_no_wrong_features(small, tmp_path, monkeypatch):
    frames, path, pixels = [saved(noise(seed)) for seed in (71, 72)], tmp_path / "latest.png", small.pixels
    path.write_bytes(frames[0])
    with monkeypatch.context() as patch:
        patch.setattr(small, "pixels", lambda photo: path.write_bytes(frames[1]) and pixels(photo))
        small.encode([path])
    for frame in frames:
        assert torch.allclose(small.encode([frame]), small.run(pixels(frame)[None]), atol=0.05)


def test_a_heic_files_own_preview_serves_only_where_it_is_large_enough(dino):
    photo = load_image(EXAMPLES[0]).resize((1280, 960))
    files = {side: io.BytesIO() for side in (0, 160, 320)}
    for side, file in files.items():
        pillow_heif.from_pillow(photo).save(
            file, thumbnails=[side] * bool(side), quality=70, enc_params={"preset": "ultrafast"}
        )
    plain, tiny, usual = (file.getvalue() for file in files.values())
    sizes = [load_image(one, at_least=336, to_shrink=True).size for one in (plain, tiny, usual)]
    assert sizes == [(640, 480), (640, 480), (320, 240)]
    assert load_image(usual, at_least=336).size == (640, 480)
    assert load_image(crop(usual, (0, 0, 0.5, 0.5)), at_least=336, to_shrink=True).size == (640, 480)
    assert torch.cosine_similarity(*dino.encode([plain, usual]), dim=-1).mean() > 0.97
