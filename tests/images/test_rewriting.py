import io
import struct

import av
import containers
import numpy as np
import pytest
import tifffile
from encoding import encoded, png16, tiff
from PIL import Image, ImageSequence, PngImagePlugin
from PIL.ExifTags import IFD, Base

from gradet.errors import ImageError
from gradet.images import read_image, read_size
from gradet.images.pages import read_pages
from gradet.images.reading import all_16_bits
from gradet.images.rewriting import read_document
from gradet.images.tags import png_chunk

VALUES = np.random.default_rng(0).integers(1, 65536, (20, 30, 4), np.uint16)
PICTURE = Image.fromarray((VALUES[..., :3] >> 8).astype(np.uint8))
DATE = "2001:02:03 04:05:06"


@pytest.fixture
def copied(tmp_path):
    def copied(data):
        read_document(data, "a").save(tmp_path / "copy.jpg")  # the suffix has no say in the format
        return (tmp_path / "copy.jpg").read_bytes()

    return copied


def opened(data):
    return Image.open(io.BytesIO(data))


def with_chunks(png, **chunks):
    return png[:33] + b"".join(png_chunk(kind.encode(), data) for kind, data in chunks.items()) + png[33:]


@pytest.mark.parametrize("bits", [10, 16])
@pytest.mark.parametrize(
    ("channels", "save"),
    [
        (2, lambda a: png16(a, 4)),
        (3, lambda a: png16(a, 2)),
        (4, lambda a: png16(a, 6)),
        (3, lambda a: tiff(a, byteorder=">")),
        (4, lambda a: tiff(a, compression="zlib", extrasamples=["unassalpha"])),
        (3, lambda a: tiff(np.moveaxis(a, 2, 0), photometric="rgb", planarconfig="separate")),
        (3, lambda a: tiff(np.moveaxis(a, 2, 0), photometric="rgb", planarconfig="separate", compression="zlib")),
        (3, lambda a: b"P6 30 20 65535\n" + a.astype(">u2").tobytes()),
    ],
)
def test_deep_colour_keeps_every_bit(channels, save, bits, copied):
    values = VALUES[..., :channels] >> 16 - bits | 1
    np.testing.assert_array_equal(all_16_bits(copied(save(values))), values)


def test_each_page_of_a_tiff_keeps_its_depth_and_resolution(copied):
    pages = [(VALUES[..., 0], (204, 98)), (VALUES[:9, :, :3] >> 6, (300, 300)), (VALUES[..., 1].astype("f"), (72, 72))]
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for values, resolution in pages:
            writer.write(values, resolution=resolution)
    for page, (values, resolution) in zip(
        tifffile.TiffFile(io.BytesIO(copied(file.getvalue()))).pages, pages, strict=True
    ):
        np.testing.assert_array_equal(page.asarray(), values, strict=True)
        assert page.resolution == resolution


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK", "LAB", "I", "I;16B"])
def test_a_tiff_of_any_mode_looks_the_same(mode, copied):
    picture = PICTURE.convert("L").convert(mode) if mode == "I;16B" else PICTURE.convert(mode)
    np.testing.assert_array_equal(read_image(copied(data := encoded(picture, "TIFF"))), read_image(data))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP", "AVIF", "GIF", "TGA", "QOI", "JPEG2000", "BMP"])
def test_transparency_is_kept_and_what_it_hid_is_not(format, copied):
    pixels = np.uint8([[(250, 0, 0, 0)] * 16 + [(0, 0, 250, 255)] * 16] * 16)
    data = encoded(Image.fromarray(pixels), format, exact=True)
    if format == "BMP":
        masks = struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
        data = b"BM" + struct.pack("<I4x4I2H2I16x", 0, 70, 56, 32, 16, 1, 32, 3, 0) + masks + data[-pixels.size :]
    copy = np.asarray(opened(copied(data)).convert("RGBA"), int)
    assert copy[:, :12, [0, 3]].max() < 10 and np.abs(copy - pixels)[:, 20:].max() < 10


@pytest.mark.parametrize(("channels", "colour"), [(1, 0), (3, 2)])
def test_a_transparent_colour_of_16_bits_stays_out_of_sight(channels, colour, copied):
    values = VALUES[..., :channels]
    copy = all_16_bits(copied(with_chunks(png16(values, colour), tRNS=values[0, 0].astype(">u2").tobytes())))
    assert not copy[0, 0].any() and (copy[0, 1] == [*values[0, 1], 65535]).all()


@pytest.mark.parametrize("png", [encoded(PICTURE), png16(VALUES, 6)], ids=["8 bits", "16 bits"])
def test_a_png_keeps_its_colour_tags_and_pixel_shape(png, copied):
    kept = {"cICP": bytes([9, 16, 0, 1]), "cLLI": bytes(range(8)), "mDCV": bytes(range(24)), "gAMA": b"\0\0\xb1\x8f"}
    kept |= {"pHYs": struct.pack(">2IB", 2, 1, 0), "tEXt": b"Creation Time\0" + DATE.encode()}
    copy = copied(with_chunks(with_chunks(png, **kept), tEXt=b"Comment\0secret"))
    assert all(copy.count(png_chunk(kind.encode(), data)) == 1 for kind, data in kept.items()) and b"secret" not in copy


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_resolution_turns_with_the_picture(format, copied):
    (exif := Image.Exif())[Base.Orientation] = 6
    copy = opened(copied(encoded(PICTURE, format, exif=exif, dpi=(200, 100))))
    assert copy.size == (20, 30) and list(map(float, copy.info["dpi"])) == pytest.approx([100, 200], abs=0.1)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("place", ["exif", "xmp"])
def test_the_date_taken_is_kept(format, place, copied):
    (exif := Image.Exif())[IFD.Exif] = {Base.DateTimeOriginal: DATE, Base.UserComment: b"secret"}
    xmp = b'<x:xmpmeta secret="" photoshop:DateCreated="2001-02-03T04:05:06+01:00"/>'
    (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", xmp)
    stated = {"exif": exif.tobytes()} if place == "exif" else {"xmp": xmp, "pnginfo": text, "tiffinfo": {700: xmp}}
    copy = copied(copied(encoded(PICTURE, format, **stated)))
    tags = opened(copy).getexif()
    assert (tags if format == "TIFF" else tags.get_ifd(IFD.Exif))[Base.DateTimeOriginal] == DATE
    assert b"secret" not in copy


def test_a_cameras_adobe_rgb_is_kept(copied):
    (exif := Image.Exif())[IFD.Exif] = {Base.ColorSpace: 0xFFFF, IFD.Interop: {1: "R03"}}
    tags = opened(copied(encoded(PICTURE, "JPEG", exif=exif))).getexif()
    assert tags.get_ifd(IFD.Exif)[Base.ColorSpace] == 0xFFFF and tags.get_ifd(IFD.Interop) == {1: "R03"}


@pytest.mark.parametrize("colours", [(9, 16), (9, 18), (12, 13), (2, 13), (1, 2)])
def test_an_avif_keeps_its_primaries_and_transfer(colours, copied):
    head, _, tail = encoded(PICTURE, "AVIF").partition(b"nclx")
    stated = b"nclx" + struct.pack(">2H", *colours)
    copy = copied(head + stated + tail[4:])
    frame = next(av.open(io.BytesIO(copy)).decode(video=0))
    assert stated in copy and (frame.color_primaries, frame.color_trc) == colours


def test_what_an_avif_crops_away_is_not_in_the_copy(copied):
    data = encoded(Image.fromarray(np.uint8([[(250, 0, 0)] * 16 + [(0, 0, 250)] * 16] * 16)), "AVIF")
    start = data.index(b"meta") - 4
    meta, path = data[start : start + int.from_bytes(data[start : start + 4])], (b"meta", b"iprp")
    meta = containers.edited(meta, (*path, b"ipco"), lambda old: old + containers.clap(12, 16, 10, 0))
    meta = containers.edited(meta, (*path, b"ipma"), lambda old: old[:10] + b"\5" + old[11:] + b"\x85")
    copy = read_image(copied(data.replace(b"meta", b"free", 1) + meta))  # so that the picture's data stays in place
    assert copy.shape == (16, 12, 3) and copy[..., 0].max() < 20


def test_a_pngs_still_picture_stays_out_of_its_animation(copied):
    frames = [PICTURE.rotate(angle) for angle in (10, 20)]
    copy = opened(copied(encoded(PICTURE, save_all=True, append_images=frames, default_image=True, duration=[30, 70])))
    assert copy.default_image and [frame.info.get("duration") for frame in ImageSequence.Iterator(copy)][1:] == [30, 70]


def test_deep_colour_under_a_premultiplied_alpha_keeps_its_tones(copied):
    colours, alpha = VALUES[..., :3] >> 6, np.full((20, 30), 65535 // 3, np.uint16)
    data = tiff(np.dstack([colours, alpha]), extrasamples=["assocalpha"], extratags=[(Base.Orientation, "H", 1, 6)])
    np.testing.assert_array_equal(all_16_bits(copied(data)), np.rot90(np.dstack([3 * colours, alpha]), -1))


@pytest.mark.parametrize("type", [np.uint8, np.uint16])
def test_a_negative_is_shown_as_it_was(type, copied):
    values = VALUES[..., 0].astype(type)
    page = tifffile.TiffFile(io.BytesIO(copied(tiff(values, photometric="miniswhite")))).pages[0]
    np.testing.assert_array_equal(page.asarray() if page.photometric else ~page.asarray(), ~values)


def test_a_pngs_exif_counts_after_its_pixels_too(copied):
    exif, plain = Image.Exif(), encoded(PICTURE)
    exif.update({Base.Orientation: 6, Base.DateTime: DATE})
    data = plain[:-12] + png_chunk(b"eXIf", exif.tobytes()[6:]) + plain[-12:]
    assert read_size(data) == (20, 30, 6)
    np.testing.assert_array_equal(read_image(copy := copied(data)), np.rot90(PICTURE, -1))
    assert opened(copy).getexif()[Base.DateTime] == DATE


@pytest.mark.parametrize("big", [False, True])
def test_a_tiffs_mask_is_no_page_and_no_copy_loses_it(big, copied):
    with tifffile.TiffWriter(file := io.BytesIO(), bigtiff=big) as writer:
        for _ in range(2):
            writer.write(np.asarray(PICTURE))
            writer.write(np.eye(20, 30, dtype=bool), photometric="mask", subfiletype=4)
    pages = list(read_pages(file.getvalue(), "a"))
    assert [number for number, _ in pages] == [1, 2]
    np.testing.assert_array_equal(pages[1][1], PICTURE)
    with pytest.raises(ImageError, match="with a mask"):
        copied(file.getvalue())
