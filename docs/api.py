"""Print docs/api.md, which griffe2md makes from the docstrings. `make docs` writes it.

It covers `gradet.__all__`, every path that the manual shows, and the types that those take and return.
"""

import re
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import griffe
import griffe2md

DOCS = Path(__file__).parent
INTRODUCTION = """# Reference

Made from the docstrings by `make docs`. [The Python interface](python.md) is the place to start.
"""
INTERNAL = "engine"  # a method for gradet's own tasks
STYLE = {
    "heading_level": 3,
    "line_length": 100,
    "members_order": "source",
    "filters": ["!^_", f"!^{INTERNAL}$"],
    "inherited_members": False,
    "show_if_no_docstring": False,
    "show_object_full_path": False,
    "show_root_members_full_path": False,
    "show_signature_annotations": True,
    "summary": False,
}

package = griffe.load("gradet", search_paths=[DOCS.parent / "src"], docstring_parser="google", allow_inspection=False)


def shown_in_manual() -> Iterator[str]:
    for page in sorted({*DOCS.glob("*.md"), DOCS.parent / "README.md"} - {DOCS / "api.md"}):
        text = page.read_text("utf-8")
        yield from re.findall(r"(?<![\w./])gradet\.((?:\w+\.)+\w+)", text)
        for module, names in re.findall(r"from gradet\.([\w.]+) import ([\w, ]+)", text):
            yield from (f"{module}.{name.strip()}" for name in names.split(","))


def types_in(thing: griffe.Object) -> Iterator[str]:
    """gradet's own types and constants in the signatures that the reference shows for this object."""
    if thing.is_class:
        expressions = []
        for name, member in thing.members.items():
            if name == "__init__" or (member.docstring and not name.startswith("_") and name != INTERNAL):
                yield from types_in(member)
    elif thing.is_function:
        expressions = [thing.returns, *(part for each in thing.parameters for part in (each.annotation, each.default))]
    else:
        expressions = [thing.annotation or thing.value]
    for expression in expressions:
        for part in expression.iterate() if isinstance(expression, griffe.Expr) else ():
            if isinstance(part, griffe.ExprName) and re.fullmatch(r"gradet\.[\w.]+", part.canonical_path):
                yield part.canonical_path.removeprefix("gradet.")


def public_path(thing: griffe.Object) -> str:
    """The shortest path under which a package exports it, or else the one where it is defined."""
    path, module = thing.path, thing.parent
    while module:
        if thing.name in (module.exports or ()) and module[thing.name].canonical_path == thing.path:
            path = f"{module.path}.{thing.name}"
        module = module.parent
    return path.removeprefix("gradet.")


def show_fields(thing: griffe.Object) -> None:
    """Give a named tuple the signature that Python gives it."""
    if thing.is_class and "NamedTuple" in map(str, thing.bases) and "__init__" not in thing.members:
        kind = griffe.ParameterKind.positional_or_keyword
        fields = (
            griffe.Parameter(name, annotation=field.annotation, default=field.value, kind=kind)
            for name, field in thing.attributes.items()
            if "property" not in field.labels
        )
        thing.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(*fields)))


def rendered(thing: griffe.Object) -> str:
    """Without the types that the signature has already shown, and links that would lead nowhere."""
    text = griffe2md.render_object_docs(thing, STYLE, format_md=True)
    text = re.sub(r"\[([\w*\\]+)\]\(#[\w.]+\)", r"\1", text)
    return re.sub(r" \(<code>.*?</code>\)|Bases: <code>NamedTuple</code>\n\n", "", text)


def main() -> None:
    waiting, paths = [*package.exports, *shown_in_manual()], set()
    while waiting:
        named = package[waiting.pop()]
        thing = named.final_target if named.is_alias else named
        if not thing.is_module and thing.parent.is_module and (path := public_path(thing)) not in paths:
            paths.add(path)
            show_fields(thing)
            waiting += types_in(thing)
    parts = [INTRODUCTION]
    for module, members in groupby(sorted(f"gradet.{path}".rpartition(".") for path in paths), lambda path: path[0]):
        things = [package.modules_collection["".join(path)] for path in members]
        links = (f"[`{thing.name}`](#{thing.path.replace('.', '').lower()})" for thing in things)
        parts.append(f"## {module}\n" + f"\n{', '.join(links)}\n" * (len(things) > 3))
        parts += (rendered(thing) for thing in things)
    sys.stdout.buffer.write("\n".join(parts).encode())


if __name__ == "__main__":
    main()
