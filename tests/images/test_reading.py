import io
import sys
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest
from encoding import encoded, png, png16, tiff
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from gradet.errors import ImageError
from gradet.images import arrays, find_images, read_image, read_size

RGB = np.random.default_rng(0).integers(0, 256, (30, 41, 3), np.uint8)
GREY = RGB[..., 0].copy()


def with_alpha(values, alpha):
    return np.dstack([values, np.broadcast_to(alpha, values.shape[:2]).astype(values.dtype)])


@pytest.mark.parametrize("array", [RGB, GREY])
def test_a_usual_array_is_not_copied(array):
    assert read_image(array) is array


@pytest.mark.parametrize("array", [RGB, GREY], ids=["rgb", "grey"])
@pytest.mark.parametrize(
    "change",
    [
        lambda a: a / 255,
        lambda a: (a / 255).astype(np.float16),
        lambda a: a.astype(np.float32),
        lambda a: a / 127.5 - 1,
        lambda a: a.astype(np.int64),
        lambda a: (a.astype(int) - 128).astype(np.int8),
        lambda a: a.astype(np.uint16) << 2,
        lambda a: a.astype(np.uint16) << 4,
        lambda a: (a.astype(np.uint16) * 257).astype(">u2"),
        lambda a: a.astype(np.uint16) + 29000,
        lambda a: a / 255000,
        lambda a: np.atleast_3d(a),
        lambda a: np.asfortranarray(a),
        lambda a: with_alpha(a, 255),
        lambda a: with_alpha(a, 0),
        lambda a: with_alpha(a / 255, 1),
        lambda a: Image.fromarray(a),
        lambda a: bytearray(encoded(Image.fromarray(a))),
    ],
)
def test_other_forms_give_the_same_pixels(array, change):
    pixels = read_image(change(array))
    assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous
    np.testing.assert_array_equal(pixels, array)


@given(st.slices(30), st.slices(41), st.sampled_from([1, -1]))
def test_any_view_is_copied_faithfully(rows, columns, order):
    view = RGB[rows, columns, ::order]
    if view.size:
        assert read_image(view).flags.c_contiguous
        np.testing.assert_array_equal(read_image(view), view)


@pytest.mark.parametrize("mask", [GREY > 99, Image.fromarray(GREY > 99), (GREY > 99).astype(int)])
def test_masks_are_black_and_white(mask):
    np.testing.assert_array_equal(read_image(mask), (GREY > 99) * 255)


def test_an_open_file_is_read_whole_and_left_where_it_was(tmp_path):
    (path := tmp_path / "a.png").write_bytes(data := encoded(Image.fromarray(RGB)))
    with path.open("rb") as file, tempfile.SpooledTemporaryFile() as upload:
        upload.write(data)
        file.read(5)
        for source in (file, upload, io.BytesIO(data), SimpleNamespace(read=lambda: data)):
            np.testing.assert_array_equal(read_image(source), RGB)
        assert file.tell() == 5
    with path.open() as text:
        for source in (file, text):
            with pytest.raises(ImageError, match=r"a\.png is closed, or is open for text"):
                read_image(source)


def test_a_png_with_megabytes_of_text_is_read():
    (text := PngImagePlugin.PngInfo()).add_text("history", "step " * 10**6, zip=True)
    np.testing.assert_array_equal(read_image(encoded(Image.fromarray(RGB), pnginfo=text)), RGB)


def test_a_hot_pixel_does_not_turn_ten_bits_black():
    deep = GREY.astype(np.uint16) << 2
    deep[0, 0] = 65535
    np.testing.assert_array_equal(read_image(deep)[1:], GREY[1:])


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize(
    ("array", "save"),
    [
        (GREY, lambda a: png16(a, 0)),
        (RGB, lambda a: png16(a, 2)),
        (GREY, lambda a: png16(with_alpha(a, 65535), 4)),
        (RGB, lambda a: png16(with_alpha(a, 65535), 6)),
        (GREY, tiff),
        (RGB, tiff),
        (RGB, lambda a: tiff(a, byteorder=">")),
        (RGB, lambda a: tiff(a, compression="zlib")),
        (RGB, lambda a: tiff(a, compression="zlib", byteorder=">", tile=(16, 16))),
        (RGB, lambda a: b"P6 41 30 65535\n" + a.astype(">u2").tobytes()),
        (GREY, lambda a: b"P5 41 30 65535\n" + a.astype(">u2").tobytes()),
    ],
)
def test_deep_files_keep_their_picture(array, save, bits, tmp_path):
    (path := tmp_path / "deep").write_bytes(save(array.astype(np.uint16) << (bits - 8)))
    with Image.open(path) as opened, Image.open(io.BytesIO(path.read_bytes())) as in_memory:
        for source in (path, opened, in_memory):
            assert np.abs(np.atleast_3d(read_image(source)) - np.atleast_3d(array).astype(int)).max() <= 1


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_turned_upright(format, orientation, monkeypatch):
    monkeypatch.setattr(arrays, "_STRIP_PIXELS", 300)
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(Image.fromarray(RGB), format, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert read_size(data)[:2] == upright.size == ((30, 41) if orientation > 4 else (41, 30))
    for source in (data, Image.open(io.BytesIO(data)), upright):
        np.testing.assert_array_equal(read_image(source), upright)


@pytest.mark.parametrize("mode", ["P", "PA", "CMYK", "YCbCr", "HSV", "LAB", "RGBX", "RGBa"])
def test_colour_modes_become_rgb(mode):
    colour = Image.new("RGB", (3, 2), (204, 51, 102))
    image = colour.convert({"PA": "P", "RGBa": "RGBA"}.get(mode, "RGB")).convert(mode)
    np.testing.assert_allclose(read_image(image), colour, atol=4)


@pytest.mark.parametrize("ink", [0, 255])
def test_artwork_that_lies_only_in_alpha_is_seen(ink):
    pixels = read_image(with_alpha(np.full_like(RGB, ink), (GREY > 99) * 255))
    np.testing.assert_array_equal(pixels[..., 0], np.where(GREY > 99, ink, 128))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not a picture"),
        (encoded(Image.fromarray(RGB), "JPEG")[:-300], "truncated"),
        (encoded(Image.fromarray(RGB))[:-300], "truncated"),
        (png(13300, 13300, 8, 0), "175 megapixels"),
        (png(60000, 60000, 8, 0), "175 megapixels"),
        (np.broadcast_to(np.uint8(0), (20000, 20000)), "175 megapixels"),
        ("no/such.jpg", "no/such.jpg cannot be opened"),
        (None, "cv2.imread"),
        (RGB.transpose(2, 0, 1), "channels last"),
        (RGB[None], "shape"),
        (RGB[:0], "at least one pixel"),
        (Image.new("RGB", (0, 0)), "at least one pixel"),
        (np.where(GREY > 9, GREY, np.nan), "NaN"),
        (GREY.astype(complex), "complex"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(source, message):
    with pytest.raises(ImageError, match=message):
        read_image(source)


@pytest.mark.filterwarnings("error")
def test_a_picture_within_the_limit_raises_no_warning():
    assert read_size(png(12000, 9000, 8, 0)) == (12000, 9000, 1)


def test_heic_is_read_through_its_extra_or_names_it(monkeypatch):
    pytest.importorskip("pillow_heif").register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(Image.new("RGB", (64, 32), "red"), "HEIF", exif=exif.tobytes())
    assert read_size(data)[:2] == read_image(data).shape[1::-1] == (32, 64)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match=r"gradet\[heic\]"):
        read_image(data)


def test_every_sample_format_is_read(data):
    pytest.importorskip("pillow_heif")
    for path in find_images(data / "formats"):
        assert read_image(path).shape[1::-1] == read_size(path)[:2], path
    portraits = [read_image(path)[::8, ::8].astype(int) for path in find_images(data / "formats" / "exif-orientation")]
    assert max(np.abs(portrait - portraits[0]).mean() for portrait in portraits) < 3


def test_pictures_are_found_once_each_in_a_stable_order(tmp_path):
    for name in ("b.JPG", "a/z.png", "a/._z.png", "a/notes.txt", ".cache/c.png", "[1].png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert [path.name for path in find_images(tmp_path)] == ["[1].png", "z.png", "b.JPG"]
    sources = [tmp_path / "*.JPG", tmp_path / "[1].png", tmp_path]
    assert [path.name for path in find_images(sources)] == ["b.JPG", "[1].png", "z.png"]
    with pytest.raises(ImageError, match="no pictures"):
        find_images(tmp_path / "*.gif")
