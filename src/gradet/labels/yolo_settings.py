"""What goes with YOLO's label files: a data.yaml, or a plain list of class names."""

from contextlib import suppress
from pathlib import Path

import yaml

from gradet.errors import LabelError
from gradet.images import is_image_name
from gradet.labels.entries import blaming
from gradet.labels.splits import split_of

NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", *NAME_LISTS)
YAML = (".yaml", ".yml")


def load(path: Path) -> dict:
    """A file's settings, with `names` as a map from number to name."""
    with blaming(path):
        if path.suffix.lower() not in YAML:  # a name's number is that of its line, whatever the lines above hold
            lines = path.read_text(encoding="utf-8-sig").strip().split("\n")
            return {"names": {number: line.strip() for number, line in enumerate(lines) if line.strip()}}
        try:
            settings = yaml.load(path.read_bytes(), yaml.BaseLoader)  # all text, so that a class `no` is not False
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from None
        if not isinstance(settings, dict):
            return {}
        settings = {key.lower(): value for key, value in settings.items() if value not in ("", "null", "~", [])}
        return settings | {"names": _names(path, settings)}


def _names(path: Path, settings: dict) -> dict[int, str]:
    names = settings.get("names") or []
    if not names and "nc" in settings and any(map(split_of, settings)):  # a model's yaml has `nc` too, but no splits
        names = [str(number) for number in range(min(int(settings["nc"]), 100_000))]
    if isinstance(names, str):
        if names.endswith((".names", ".txt")):
            return load(path.parent / names)["names"]
        if "," in names:
            raise ValueError(f"its names are one piece of text; write them as [{names}]")
        names = [names]
    numbered = {int(key): name for key, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    for number, name in numbered.items():
        if not isinstance(name, str):
            raise ValueError(f"the name of class {number} reads as {name}, not as text; put it in quotation marks")
    return numbered


def nearest(folder: Path) -> dict:
    """The settings for a folder of label files, from it and the folders above. Nearer files count for more."""
    folder, settings = folder.resolve(), dict[str, object]()
    for place in (folder, *folder.parents[:2]):
        for found in held_by(place, needed=not settings).values():
            settings = {key: value for key, value in found.items() if value} | settings
    return settings


def held_by(folder: Path, needed: bool = True) -> dict[Path, dict]:
    """A folder's files of settings, the best first. Where they are `needed`, a choice among several is refused."""
    paths = sorted(path for path in folder.glob("*.*") if not is_image_name(path))
    if usual := [path for name in _NAME_FILES for path in paths if path.name.lower() == name and path.is_file()]:
        return {path: load(path) for path in usual}
    found = {}
    for path in paths:
        if path.suffix.lower() in (*YAML, ".names") or path.name.lower() in ("labels.txt", "label_list.txt"):
            with suppress(LabelError):  # it may belong to something else
                if (settings := load(path)).get("names") and not any(map(_is_row, settings["names"].values())):
                    found[path] = settings
    if len({str((settings["names"], settings.get("kpt_shape"))) for settings in found.values()}) < 2:
        return found
    if needed:
        raise LabelError(f"{' and '.join(map(str, found))} name different classes; give the one to use")
    return {}


def _is_row(name: str) -> bool:
    return len(name.split()) > 4 and name[0].isdigit()
