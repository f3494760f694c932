"""The model file: safetensors, with the model's structure, format version and checksum in one metadata entry."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from gradet.errors import ModelError
from gradet.files import atomic_write, check_kind
from gradet.model.form import Cell, EdgePlane, Layer, Model, RatioPlane, Reference, Stage, Verifier

FORMAT_VERSION = 3
_NEW_IN_3 = {"references", "early_prior", "crowds"}  # fields of Model that are empty or false by default
_KEY = "gradet"  # a single entry, since safetensors writes several in no fixed order
_PARTS = {part.__name__: part for part in (Cell, EdgePlane, Layer, Model, RatioPlane, Reference, Stage, Verifier)}


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the file whole, or leave what was there. The same model always gives the same bytes."""
    check_kind(path, "a model", _is_model)
    arrays: dict[str, np.ndarray] = {}
    structure = _encode(model, arrays)
    # What is unused is left out, so that a release which knows only format 2 can open the rest.
    structure = {name: value for name, value in structure.items() if value or name not in _NEW_IN_3}
    version = 3 if _NEW_IN_3 & structure.keys() else 2
    header = {"version": version, "checksum": _checksum(structure, arrays), "model": structure}
    with atomic_write(Path(path)) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, {_KEY: json.dumps(header)}))


def read_model(path: str | os.PathLike[str]) -> Model:
    """Read and check a model file."""
    remedy = "Copy the model again, or make one with `gradet train`."
    try:
        with safetensors.safe_open(os.fspath(path), "numpy") as file:
            entry = (file.metadata() or {}).get(_KEY)
            names = file.keys() if entry else []
            arrays = {name: file.get_tensor(name) for name in names}
    except OSError as error:
        raise ModelError(f"{path}: cannot be read ({error}). Check the path and its permissions.") from error
    except (safetensors.SafetensorError, TypeError) as error:
        raise ModelError(f"{path}: not a gradet model, or cut short ({error}). {remedy}") from error
    if entry is None:
        raise ModelError(f"{path}: holds another program's tensors, not a gradet model. {remedy}")
    try:
        header = json.loads(entry)
        if header["version"] <= FORMAT_VERSION:
            if header["checksum"] != _checksum(header["model"], arrays):
                raise ModelError("its checksum is wrong")
            model = _decode(header["model"], arrays)
            if not isinstance(model, Model):
                raise ModelError("it holds only part of a model")
            return model
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise ModelError(f"{path}: damaged model ({error}). {remedy}") from error
    raise ModelError(f"{path}: has format {header['version']}, newer than {FORMAT_VERSION}. Upgrade gradet to open it.")


def _is_model(path: Path) -> bool:
    try:
        return path.suffix == ".gradet" or bool(read_model(path))
    except ModelError:
        return False


def _checksum(structure: object, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(structure).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if dataclasses.is_dataclass(value):
        fields = {field.name: _encode(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
        return {"part": type(value).__name__, **fields}
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = value
        return {"array": name}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    return _PARTS[value["part"]](**{name: _decode(item, arrays) for name, item in value.items() if name != "part"})
