"""Finding, reading and drawing on pictures."""

from gradet.images.finding import find_images, is_image_name
from gradet.images.reading import MAX_PIXELS, ImageSource, open_image, read_image, read_size

__all__ = ["MAX_PIXELS", "ImageSource", "find_images", "is_image_name", "open_image", "read_image", "read_size"]
