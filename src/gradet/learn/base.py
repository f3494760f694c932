"""The base: nets taught on drawn objects, from which every verifier starts, and drawn scenes to serve as background."""

import io
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image

from gradet.files import atomic_write
from gradet.images import read_image
from gradet.model import Layer

Weights = list[tuple[np.ndarray, np.ndarray]]  # and the bias, for each layer

_FILE = Path(__file__).parents[1] / "models" / "base.safetensors"


def write_base(nets: Sequence[Sequence[Layer]], scenes: Sequence[np.ndarray], path: Path) -> None:
    """Each net's last layer gives the log-odds that any object is framed, and then its pose. Scenes are square."""
    arrays = {
        f"{net}.{number}.{name}": getattr(layer, name).astype(np.float16)
        for net, layers in enumerate(nets)
        for number, layer in enumerate(layers)
        for name in ("weights", "bias")
    }
    sheet = io.BytesIO()
    Image.fromarray(np.vstack(scenes)).save(sheet, "JPEG", quality=80)
    with atomic_write(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save({**arrays, "scenes": np.frombuffer(sheet.getvalue(), np.uint8)}))


def base_weights(net: int) -> Weights:
    arrays = _arrays()
    count = sum(name.startswith(f"{net}.") for name in arrays) // 2
    return [(arrays[f"{net}.{n}.weights"].astype("f4"), arrays[f"{net}.{n}.bias"].astype("f4")) for n in range(count)]


def base_scenes() -> list[np.ndarray]:
    sheet = read_image(_arrays()["scenes"].tobytes())
    return np.split(sheet, len(sheet) // sheet.shape[1])


@cache
def _arrays() -> dict[str, np.ndarray]:
    return safetensors.numpy.load_file(_FILE)
