"""Files, bytes, PIL images and arrays as upright 8-bit pixels."""

import inspect
import io
import os
import struct
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from PIL import Image, ImageFile, PngImagePlugin
from PIL.ExifTags import Base

from gradet.errors import ImageError, needs_extra
from gradet.files import StrPath
from gradet.images.arrays import strips, to_pixels
from gradet.images.finding import is_video_name

ImageSource = StrPath | bytes | BinaryIO | Image.Image | np.ndarray

MAX_PIXELS = 175_000_000  # just under the size at which Pillow itself refuses

_UINT8 = np.dtype(np.uint8)
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_ARRAY_MODES = ("L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L", "I;16N")
_warnings_lock = threading.Lock()

# An editor's history can outgrow Pillow's limit for one chunk. Its limit for all of a file's text still holds.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


def read_image(source: ImageSource, name: str | None = None) -> np.ndarray:
    """The upright picture as a C-contiguous uint8 array, (H, W) if grey and (H, W, 3) if RGB.

    An array that is already in that form is returned as it is. `name` is what errors call the source.
    """
    if type(source) is np.ndarray:
        shape = source.shape
        usual = source.dtype == _UINT8 and (len(shape) == 2 or shape[2:] == (3,))
        if usual and 0 < source.size <= MAX_PIXELS and source.flags.c_contiguous:
            return source
    if isinstance(source, Image.Image):
        name = name or getattr(source, "filename", "") or "the PIL image"
        with _explained(name):
            _check_size(source.size, name)
            return _decode(source, _encoded(source, name), name)
    if isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        with open_image(source, name) as image:
            return _decode(image, source, name or _name(source))
    if not hasattr(source, "__array__"):
        if hasattr(source, "read"):
            names = (name, getattr(source, "filename", None), getattr(source, "name", None), "the open file")
            name = next(each for each in names if each and isinstance(each, str))
            return read_image(file_contents(source, name), name)
        hint = " (cv2.imread returns None for a file that it cannot read)" if source is None else ""
        raise ImageError(
            f"a picture is a path, bytes, an open file, a PIL image or an array, not {type(source).__name__}{hint}"
        )
    array, name = np.asarray(source), name or "the array"
    if array.ndim in (2, 3):
        _check_size(array.shape[1::-1], name)
    return to_pixels(array, name)


def read_size(source: StrPath | bytes) -> tuple[int, int, int]:
    """The upright width and height, and the EXIF orientation (1 to 8), without decoding the pixels."""
    with open_image(source) as image:
        width, height = image.size
        orientation = read_orientation(image)
        # Pillow's TIFF reader reports the upright size by itself.
        if orientation > 4 and image.format != "TIFF":
            width, height = height, width
        return width, height, orientation


@contextmanager
def open_image(source: StrPath | bytes, name: str | None = None) -> Iterator[ImageFile.ImageFile]:
    """Open a file with Pillow, lazily and within the pixel limit. Any failure to decode becomes an ImageError."""
    name = name or _name(source)
    with _explained(name), ExitStack() as stack:
        file: BinaryIO = (
            stack.enter_context(Path(source).open("rb"))
            if isinstance(source, str | os.PathLike)
            else io.BytesIO(source)
        )
        if not file.seekable():  # a pipe
            file = io.BytesIO(file.read())
        head = file.read(32)
        if not head:
            raise ImageError(f"{name} is empty; copy or download it again")
        if head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS and b"avif" not in head:
            _enable_heic(name)
        # Pillow warns of large pictures, which have their own limit here, and of harmless flaws in metadata.
        with _warnings_lock, warnings.catch_warnings(action="ignore"):
            image = Image.open(file)
        if image.format == "EPS":  # a program, which Pillow would hand to Ghostscript
            raise Image.UnidentifiedImageError
        _check_size(image.size, name)
        yield image


def read_orientation(image: Image.Image) -> int:
    """The EXIF orientation, or 1 where it is absent or makes no sense."""
    try:
        if isinstance(image, PngImagePlugin.PngImageFile) and image.tile and image.fp:
            _read_late_exif(image, image.fp)  # the PNG reader's own getexif decodes the whole picture for that
        value = Image.Image.getexif(image).get(Base.Orientation)
    except SyntaxError, ValueError, OSError:
        return 1
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def _read_late_exif(image: PngImagePlugin.PngImageFile, file: IO[bytes]) -> None:
    """ImageMagick, for one, puts a PNG's EXIF and text after its pixels."""
    position, chunks = file.tell(), PngImagePlugin.PngStream(file)
    file.seek(8)
    with suppress(SyntaxError, ValueError, OSError, struct.error):  # damage is for the decoder to name
        while (chunk := chunks.read())[0] not in (b"IEND", b"fdAT"):
            if chunk[0] in (b"eXIf", b"tEXt", b"zTXt", b"iTXt"):
                chunks.call(*chunk)
            file.seek(chunk[1] + chunk[2] + 4)
    image.info |= chunks.im_info
    file.seek(position)


def upright(image: Image.Image, orientation: int) -> Image.Image:
    """The picture upright, given its EXIF orientation."""
    return image.transpose(Image.Transpose((0, 3, 1, 5, 4, 6, 2)[orientation - 2])) if orientation > 1 else image


def _name(source: object) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "the image data"


def file_contents(file: Any, name: str) -> bytes:
    """All of an open file, even if its owner has read some, and without moving it."""
    if isinstance(file, io.TextIOBase) or inspect.iscoroutinefunction(file.read) or getattr(file, "closed", False):
        raise ImageError(f"{name} is closed, or is open for text or asynchronous reading; pass its bytes")
    with _explained(name):
        if not (hasattr(file, "seekable") and file.seekable()):
            return bytes(file.read())
        position = file.tell()
        file.seek(0)
        data = bytes(file.read())
        file.seek(position)
        return data


def _check_size(size: tuple[int, ...], name: str) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise _too_large(name)


def _too_large(name: str) -> ImageError:
    return ImageError(f"{name} is over the limit of {MAX_PIXELS // 10**6} megapixels; shrink it or cut it into tiles")


def _enable_heic(name: str) -> None:
    try:
        import pillow_heif
    except ImportError:
        raise ImageError(needs_extra(f"{name}, a HEIC file,", "heic", "pillow-heif")) from None
    pillow_heif.register_heif_opener()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except ImageError, MemoryError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except Image.UnidentifiedImageError:
        if is_video_name(name):
            raise ImageError(f"{name} is a video, but this needs a picture; save a frame as JPEG or PNG") from None
        raise ImageError(f"{name} is not a picture in a known format, or is damaged; save it as JPEG or PNG") from None
    except Exception as error:  # Pillow's decoders raise errors of nearly every type
        if isinstance(error, OSError) and error.filename:
            raise ImageError(f"{name} cannot be opened: {error.strerror}; check the path") from None
        raise ImageError(f"{name} is truncated or damaged ({error}); copy or export it again") from error


def _encoded(image: Image.Image, name: str) -> bytes | None:
    """The file behind a PIL image, if it has yet to be loaded and Pillow would then drop its low bytes."""
    file = getattr(image, "fp", None)
    if file is None or image.tell() or not is_deep_colour(image):
        return None
    return file_contents(file, name)


def _decode(image: Image.Image, source: StrPath | bytes | None, name: str) -> np.ndarray:
    deep = bool(source) and is_deep_colour(image)
    pixels = _upright_array(image)
    if deep and source and lies_in_low_bits(pixels):
        pixels = all_16_bits(source, name=name)
    elif image.mode == "I;16" and "transparency" in image.info:
        pixels = with_key(pixels, image.info["transparency"])
    return to_pixels(pixels, name)


def _upright_array(image: Image.Image) -> np.ndarray:
    """Copy a strip at a time: converting or turning the whole picture would hold it in memory three times."""
    image.load()
    orientation = read_orientation(image)  # only now, since the TIFF reader turns the pixels as it loads them
    width, height = image.size
    if not width * height:
        return np.empty((height, width), np.uint8)
    pixels = None
    for rows in strips(height, width):
        strip = image if rows == slice(0, height) else image.crop((0, rows.start, width, rows.stop))
        strip = _in_array_mode(strip)
        values = np.asarray(upright(strip, orientation))
        if pixels is None:
            shape = (width, height) if orientation > 4 else (height, width)
            pixels = np.empty(shape + values.shape[2:], values.dtype)
        place = slice(height - rows.stop, height - rows.start) if orientation in (3, 4, 6, 7) else rows
        pixels[(slice(None), place) if orientation > 4 else place] = values
    assert pixels is not None
    return pixels


def _in_array_mode(image: Image.Image) -> Image.Image:
    """The picture in a mode whose array is grey or RGB, perhaps with alpha."""
    if image.mode in ("1", "L", "P", "RGB") and image.has_transparency_data:
        return image.convert("LA" if image.mode in ("1", "L") else "RGBA")
    if image.mode in _ARRAY_MODES:
        return image
    return image.convert({"1": "L", "La": "LA", "PA": "RGBA", "RGBa": "RGBA"}.get(image.mode, "RGB"))


def is_deep_colour(image: Image.Image) -> bool:
    """Whether a picture that has yet to be loaded is in 16-bit colour, of which Pillow keeps the high bytes only."""
    return _needs_tifffile(image) or _byte_decoders(image) is not None


def _needs_tifffile(image: Image.Image) -> bool:
    """Pillow cannot be made to give the low bytes of a TIFF with a plane for each colour, or premultiplied alpha."""
    tags = getattr(image, "tag_v2", {})
    deep = image.mode in ("RGB", "RGBA") and 16 in tags.get(Base.BitsPerSample, ())
    return deep and (tags.get(Base.PlanarConfiguration) == 2 or tags.get(Base.ExtraSamples) == (1,))


def _by_tifffile(image: ImageFile.ImageFile, name: str) -> np.ndarray:
    import tifffile

    orientation = read_orientation(image)
    with tifffile.TiffFile(io.BytesIO(file_contents(image.fp, name))) as file:
        page = file.pages[image.tell()]
        try:
            pixels = np.moveaxis(page.asarray(maxworkers=1), page.axes.index("S"), 2)[..., : len(image.mode)]
        except ValueError as error:  # a compression that it lacks
            raise ImageError(f"{name} cannot be read in its 16 bits ({error}); save it as PNG") from None
    if image.mode == "RGBA" and getattr(image, "tag_v2", {}).get(Base.ExtraSamples) == (1,):
        pixels[..., :3] = (pixels[..., :3] * (np.float32(65535) / pixels[..., 3:].clip(1))).round().clip(0, 65535)
    return np.dstack([np.asarray(upright(Image.fromarray(each), orientation)) for each in np.moveaxis(pixels, 2, 0)])


def _byte_decoders(image: Image.Image) -> tuple[list, list] | None:
    """For 16-bit colour, the tiles that decode its high bytes and those that decode its low ones."""
    high, low = [], []
    for tile in getattr(image, "tile", ()):
        if tile.codec_name == "ppm" and tile.args == ("RGB", 65535):
            tile = tile._replace(codec_name="raw", args="RGB;16B")
        layout = tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args
        bands, _, depth = str(layout).partition(";")
        if bands not in ("RGB", "RGBA", "RGBX", "LA") or depth not in ("16B", "16L", "16N"):
            return None
        little = depth == "16L" or (depth == "16N" and sys.byteorder == "little")
        other = "RGBA" if bands == "LA" else f"{bands};16{'B' if little else 'L'}"
        high.append(tile)
        low.append(tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other))
    return (high, low) if high else None


def lies_in_low_bits(high_bytes: np.ndarray) -> bool:
    """Whether 16-bit colour leaves its top bit unused, so that its high bytes alone give too dark a picture."""
    return bool(high_bytes[..., :3].max() < 128)


def all_16_bits(source: StrPath | bytes, page: int = 0, name: str | None = None) -> np.ndarray:
    """Decode twice, the second time with the byte order swapped, since 10-bit data has two bits in its high byte."""
    halves = []
    for half in range(2):
        with open_image(source, name) as image:
            image.seek(page)
            if _needs_tifffile(image):
                return _by_tifffile(image, name or _name(source))
            decoders = _byte_decoders(image)
            assert decoders is not None
            image.tile, keyed = decoders[half], image.info.pop("transparency", None)
            halves.append(_upright_array(image))
    if decoders and decoders[1][0].args == "RGBA":  # grey with alpha, whose four bytes came as four channels
        return halves[1].view(">u2")
    pixels = halves[0].astype(np.uint16)
    pixels <<= 8
    pixels |= halves[1]
    return pixels if keyed is None else with_key(pixels, keyed)


def with_key(pixels: np.ndarray, transparent: int | tuple[int, ...]) -> np.ndarray:
    """16-bit pixels with an alpha in place of their one transparent colour."""
    return np.dstack([pixels, (np.atleast_3d(pixels) != transparent).any(axis=2) * np.uint16(65535)])
