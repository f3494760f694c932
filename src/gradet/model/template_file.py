"""A ratio template that someone wrote, as a TOML file."""

import math
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradet.errors import ModelError
from gradet.model.form import MAX_REGION, Model
from gradet.model.template import Region, Relation, find_cycle, template_model

MAX_BYTES = 1 << 20
MAX_RELATIONS = 256
_LARGEST = 24  # pixels; a template drawn on a finer grid is shrunk, since it would only be slower
_LEAST_LOG_ODDS = -4.0  # windows that score less are not reported at any threshold
_SETTINGS = "class", "size", "threshold", "steepness", "margin", "regions", "relations"


def read_template(path: Path) -> Model:
    """Read and check a template file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"is over {MAX_BYTES >> 20} MB, which no template is. Check the path")
        return _model(tomllib.loads(path.read_text("utf-8-sig")), path.stem)
    except OSError as error:
        raise ModelError(f"{path}: cannot be read ({error}). Check the path and its permissions.") from error
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise ModelError(f"{path}: not valid TOML ({error}). Correct it, and save it as UTF-8.") from error
    except ModelError as error:
        raise ModelError(f"{path}: {error}.") from None


def _model(document: dict[str, Any], default_name: str) -> Model:
    if unknown := [key for key in document if key not in _SETTINGS]:
        raise ModelError(f"{unknown[0]!r} is no setting of a template. Use {', '.join(_SETTINGS)}")
    for table in ("regions", "relations"):
        if not (isinstance(document.get(table), dict) and document[table]):
            raise ModelError(f"has no {table}. List them under a line that reads [{table}]")
        if misplaced := [
            key for key, value in document[table].items() if key in _SETTINGS and not isinstance(value, list)
        ]:
            raise ModelError(f"{misplaced[0]} is a setting. Move it above [regions] and [relations]")
    name = document.get("class", default_name)
    if not (isinstance(name, str) and name.strip()):
        raise ModelError("class must be a name in quotes")
    width, height = _rectangle("size", document.get("size"), "[width, height]")
    threshold = _number("threshold", document.get("threshold", 0.9), -1, 1)
    steepness = _number("steepness", document.get("steepness", 20), 1, 1000)
    margin = _number("margin", document.get("margin", 0.5), 0, 2)

    drawn = {key: _rectangle(key, value, "[x, y, width, height]") for key, value in document["regions"].items()}
    scale = min(1, _LARGEST / math.sqrt(width * height), *(MAX_REGION / max(box[2:]) for box in drawn.values()))
    regions = {
        key: Region(*(round(v * scale) for v in box[:2]), *(max(round(v * scale), 1) for v in box[2:]))
        for key, box in drawn.items()
    }
    edges = _edges(document["relations"], regions)
    relations = [
        Relation(regions[brighter], regions[darker], weight, margin) for (brighter, darker), weight in edges.items()
    ]

    # The match runs from -1 to 1. Scores pass one half just short of the threshold, so that reaching it is enough.
    total = sum(edges.values())
    needed = math.ceil((threshold + 1) / 2 * total - 1e-9)
    slope = 2 * steepness / total
    least = min(max(math.ceil(needed + _LEAST_LOG_ODDS / slope), total // 2 + 1), needed)
    model = template_model(
        name, relations, (0, 0, width * scale, height * scale), least, (slope, slope * (0.5 - needed))
    )
    report = f"A written ratio template: {len(relations)} relations between {len(regions)} regions. It was not trained."
    return replace(model, report=report)


def _edges(table: dict[str, Any], regions: dict[str, Region]) -> dict[tuple[str, str], int]:
    """The weight of each pair of a brighter and a darker region."""
    if len(table) > MAX_RELATIONS:
        raise ModelError(f"has {len(table)} relations. Keep the {MAX_RELATIONS} that matter most")
    edges = {}
    for text, weight in table.items():
        names = [name.strip() for name in (text.split(">") if ">" in text else text.split("<")[::-1])]
        if len(names) != 2:
            raise ModelError(f'{text!r} is no relation. Write one as "forehead > eye" = 1')
        if unknown := [name for name in names if name not in regions]:
            raise ModelError(
                f"{text!r} names {unknown[0]!r}, which is not under [regions]. Add it, or correct the name"
            )
        if type(weight) is not int or not 1 <= weight <= 127:
            raise ModelError(f"the weight of {text!r} must be a whole number from 1 to 127, not {weight!r}")
        if (names[0], names[1]) in edges:
            raise ModelError(f"{text!r} is given twice. Keep one")
        edges[names[0], names[1]] = weight
    names_of = {region: name for name, region in regions.items()}  # two names for one place are one node
    if cycle := find_cycle((regions[brighter], regions[darker]) for brighter, darker in edges):
        chain = " > ".join(names_of[region] for region in cycle)
        raise ModelError(f"no picture can have {chain}. Remove or reverse one of these relations")
    return edges


def _number(name: str, value: Any, low: float, high: float) -> float:
    if type(value) not in (int, float) or not low <= value <= high:
        raise ModelError(f"{name} must be a number from {low} to {high}, not {value!r}")
    return value


def _rectangle(name: str, values: Any, form: str) -> list[int]:
    whole = isinstance(values, list) and all(type(value) is int and abs(value) < 1e6 for value in values)
    if not (whole and len(values) == form.count(",") + 1 and min(values[-2:]) > 0):
        raise ModelError(f"{name} must be {form} in whole pixels, with sides of at least 1, not {values!r}")
    return values
