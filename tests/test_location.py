"""Positions leave a photo's file, and nothing else in it changes."""

import io

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from fewshot import load_image
from fewshot.photos.location import without_location
from helpers import ROOT, noise, saved

GPS, MAKE = 0x8825, 0x010F
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF><rdf:Description drone-dji:GimbalYawDegree="+12.30"
 drone-dji:Latitude="+48.7654" drone-dji:GpsLongtitude='+2.7654' drone-dji:AbsoluteAltitude="+76.54"
 drone-dji:LRFTargetLon="2.7654"><exif:GPSLatitude>48,51.7654N</exif:GPSLatitude>
 <dc:title><rdf:Alt>
 <rdf:li>Plot 7</rdf:li></rdf:Alt></dc:title></rdf:Description></rdf:RDF></x:xmpmeta>"""
DEEP = Image.fromarray(np.arange(1200, dtype=np.uint16).reshape(30, 40) * 50)
CLEAR = noise(0).convert("RGBA")
CLEAR.putalpha(noise(1).convert("L"))


def exif(located=True):
    tags = Image.Exif()
    tags[MAKE] = "Maker"
    tags[GPS] = {0: b"\2\3\0\0", 1: "N", 2: (48.0, 51.0, 7654.0)} if located else {0: b"\2\3\0\0"}
    return tags.tobytes()


def text_chunk(keyword, text, method="add_text", **options):
    getattr(info := PngImagePlugin.PngInfo(), method)(keyword, text, **options)
    return {"pnginfo": info}


def raw_profile(data):
    return text_chunk("Raw profile type exif", f"\nexif\n{len(data):8}\n{data.hex()}\n", zip=True)


def opened(data):
    image = Image.open(io.BytesIO(data))
    image.load()
    return image


def check_pixels(before, after):
    assert (opened(after).mode, opened(after).tobytes()) == (opened(before).mode, opened(before).tobytes())


@pytest.mark.parametrize(
    ("kind", "options"), [*((kind, {}) for kind in ("JPEG", "WEBP", "AVIF", "TIFF")), ("TIFF", {"big_tiff": True})]
)
def test_exif_and_a_drones_xmp_lose_only_the_position(kind, options):
    (tags := Image.Exif()).load(exif())
    tags[GPS] = tags.get_ifd(GPS)
    if kind == "TIFF":
        tags[700] = XMP
    before = saved(noise(0), kind, exif=tags, xmp=XMP, **options)
    after = without_location(before)
    assert 2 in Image.open(io.BytesIO(before)).getexif().get_ifd(GPS)
    assert not Image.open(io.BytesIO(after)).getexif().get_ifd(GPS)
    assert not any(trace in after for trace in (b"7654", b"76.54", (7654).to_bytes(4), (7654).to_bytes(4, "little")))
    assert all(kept in after for kept in (b"Maker", b"+12.30", b"<rdf:Alt>\n <rdf:li>Plot 7"))
    check_pixels(before, after)
    assert without_location(after) == after


@pytest.mark.parametrize("image", [DEEP, CLEAR], ids=["16-bit", "transparent"])
@pytest.mark.parametrize(
    "options",
    [
        {"exif": exif()},
        raw_profile(exif()),
        text_chunk("XML:com.adobe.xmp", XMP.decode(), "add_itxt", zip=True),
        text_chunk("XML:com.adobe.xmp", XMP.decode(), "add_itxt"),
        text_chunk("exif:GPSLatitude", "48/1, 51/1, 7654/1"),
    ],
    ids=["EXIF", "hexadecimal", "compressed XMP", "XMP", "keyword"],
)
def test_a_png_loses_its_position_and_keeps_its_depth_and_transparency(image, options):
    before = saved(image, **options)
    after = without_location(before)
    assert after != before and "7654" not in str(opened(after).info)
    assert not opened(after).getexif().get_ifd(GPS)
    assert opened(after).getexif().get(MAKE) == opened(before).getexif().get(MAKE)
    check_pixels(before, after)
    Image.open(io.BytesIO(after)).verify()


def test_a_motion_photos_video_loses_its_position():
    before = saved(noise(0), "JPEG") + b"\xa9xyz\0\x12\x15\xc7+48.7654+002.7654/"
    assert b"7654" not in without_location(before)
    assert np.array_equal(load_image(without_location(before)), load_image(before))


def test_a_file_with_no_position_comes_back_byte_for_byte():
    lookalike = exif() + XMP
    files = [path.read_bytes() for path in ROOT.glob("tests/inputs/*.*")]
    files += [saved(noise(0), "JPEG", exif=exif(located=False))]
    files += [saved(Image.frombytes("L", (len(lookalike), 1), lookalike), kind) for kind in ("TIFF", "BMP", "PPM")]
    for image in (DEEP, CLEAR):
        files += [saved(image, exif=exif(located=False)), saved(image, **raw_profile(exif(located=False)))]
        files += [saved(image, **text_chunk("XML:com.adobe.xmp", "<x:xmpmeta/>", "add_itxt", zip=True))]
    assert [without_location(data) == data for data in files] == [True] * len(files)
