"""Find faces, or any fairly rigid object taught from about ten examples, on a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from gradet.errors import GradetError, ImageError, LabelError, ModelError

if TYPE_CHECKING:
    from gradet.detections import Detection, Detections
    from gradet.detector import Detector, load
    from gradet.learn.template import template
    from gradet.learn.train import train
    from gradet.tasks.blur import blur_file, blur_files, blur_frames, blur_image, find_covers
    from gradet.tasks.crop import crop_files, crop_image
    from gradet.tasks.detect import detect_files
    from gradet.tasks.evaluate import evaluate
    from gradet.tasks.explain import explain
    from gradet.tasks.video import detect_video

__all__ = [
    "Detection",
    "Detections",
    "Detector",
    "GradetError",
    "ImageError",
    "LabelError",
    "ModelError",
    "blur_file",
    "blur_files",
    "blur_frames",
    "blur_image",
    "crop_files",
    "crop_image",
    "detect_files",
    "detect_video",
    "evaluate",
    "explain",
    "find_covers",
    "load",
    "template",
    "train",
]

# Each name is imported on first use, so that a program pays only for what it calls.
_HOMES = {
    "Detection": "detections",
    "Detections": "detections",
    "Detector": "detector",
    "blur_file": "tasks.blur",
    "blur_files": "tasks.blur",
    "blur_frames": "tasks.blur",
    "blur_image": "tasks.blur",
    "crop_files": "tasks.crop",
    "crop_image": "tasks.crop",
    "detect_files": "tasks.detect",
    "detect_video": "tasks.video",
    "evaluate": "tasks.evaluate",
    "explain": "tasks.explain",
    "find_covers": "tasks.blur",
    "load": "detector",
    "template": "learn.template",
    "train": "learn.train",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'gradet' has no attribute {name!r}")
        return getattr(import_module(f"gradet.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
