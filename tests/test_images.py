import io
import re
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import edgeface
from edgeface.images import FORMATS, to_frame
from tests.helpers import OBAMA_SPEAKING

PICTURE = Image.open(OBAMA_SPEAKING).reduce(4)
BGR = np.asarray(PICTURE)[..., ::-1]


def encoded(picture=PICTURE, kind="PNG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def distance(a, b):
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_whatever_the_name(kind, tmp_path):
    (path := tmp_path / "Zoë 山田.TXT").write_bytes(encoded(kind=kind))
    assert distance(edgeface.read_image(path), BGR) < 8


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGBA", "PNG"), ("P", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF")]
)
def test_colour_modes(mode, kind):
    picture = PICTURE.quantize() if mode == "P" else PICTURE.convert(mode)
    assert distance(edgeface.read_image(encoded(picture, kind)), BGR) < 8


@pytest.mark.parametrize(
    ("kind", "dtype", "white"),
    [
        ("PNG", "u2", 65535),
        ("PPM", "u2", 65535),
        ("TIFF", "u2", 65535),
        ("TIFF", "u2", 4080),  # a 12-bit sensor
        ("TIFF", "i4", 255),
        ("TIFF", "f4", 1),
    ],
)
def test_deep_grey_is_scaled(kind, dtype, white):
    grey = np.asarray(ImageOps.autocontrast(PICTURE.convert("L"), cutoff=1))
    deep = Image.fromarray((grey * (white / 255)).astype(dtype))
    assert (edgeface.read_image(encoded(deep, kind)) == grey[..., None]).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(orientation):
    stored, exif = PICTURE.copy(), Image.Exif()
    stored.getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)  # its inverse
    exif[0x0112] = orientation
    file = encoded(ImageOps.exif_transpose(stored), "JPEG", exif=exif, quality=95)
    assert distance(edgeface.read_image(file), BGR) < 4
    assert distance(edgeface.read_image(Image.open(io.BytesIO(file))), BGR) < 4


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 0.9])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_file_is_named(kind, share, tmp_path):
    whole = encoded(kind=kind)
    (path := tmp_path / "cut.img").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(edgeface.ImageError, match=re.escape(f"{path} is ") + "(empty|damaged)"):
        edgeface.read_image(path)


@pytest.mark.parametrize(("name", "cause"), [("missing.jpg", "No such file"), ("", "Is a directory")])
def test_an_unreadable_path_is_named(tmp_path, name, cause):
    with pytest.raises(edgeface.ImageError, match=re.escape(f"{tmp_path / name}: {cause}")):
        edgeface.read_image(tmp_path / name)


@pytest.mark.parametrize("size", [(40_000, 1), (100_000, 100_000)])
def test_a_huge_picture_is_refused_by_its_header(size):
    png = bytearray(encoded())
    png[16:24] = struct.pack(">II", *size)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(edgeface.ImageError, match="Reduce it"):
        edgeface.read_image(png)


@pytest.mark.parametrize(
    ("image", "words"),
    [
        (np.zeros((8, 8, 3), np.float32), "float32"),
        (np.zeros((3, 8, 8), np.uint8), "(3, 8, 8)"),
        (np.zeros((1, 8, 8, 3), np.uint8), "(1, 8, 8, 3)"),
        (np.zeros(8, np.uint8), "(8,)"),
        (np.zeros((0, 8, 3), np.uint8), "no pixels"),
        (edgeface.NV12(np.zeros((8, 8), np.uint8)), "not NV12"),
        (None, "cv2.imread"),
        ([[0]], "list"),
    ],
)
def test_a_wrong_array_is_described(image, words):
    with pytest.raises(edgeface.ImageError, match=re.escape(words)):
        to_frame(image)
