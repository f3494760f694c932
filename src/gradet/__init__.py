"""Find faces, or any fairly rigid object taught from about ten examples, on a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from gradet.errors import GradetError, ImageError, LabelError, ModelError

if TYPE_CHECKING:
    from gradet.detections import Detection, Detections
    from gradet.detector import Detector, load
    from gradet.learn.train import train
    from gradet.tasks.detect import detect_files
    from gradet.tasks.evaluate import evaluate

__all__ = [
    "Detection",
    "Detections",
    "Detector",
    "GradetError",
    "ImageError",
    "LabelError",
    "ModelError",
    "detect_files",
    "evaluate",
    "load",
    "train",
]

# Each name is imported on first use, so that a program pays only for what it calls.
_HOMES = {
    "Detection": "detections",
    "Detections": "detections",
    "Detector": "detector",
    "detect_files": "tasks.detect",
    "evaluate": "tasks.evaluate",
    "load": "detector",
    "train": "learn.train",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'gradet' has no attribute {name!r}")
        return getattr(import_module(f"gradet.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
