"""Render labelled screenshots for locate.py with Chromium: light and dark, at several zooms.

    python benchmarks/screens.py FOLDER --font TEXT.ttf --icons ICONS.ttf [--size 14] [--seed 0]

The crops come from one more page, light and at a zoom of 1. Each has lookalikes on the pages: the next glyphs of the
icon font, words that differ by a letter, and the same badge in other colours.
"""

import argparse
import base64
import io
import json
import random
import shutil
from pathlib import Path

from fontTools.pens.recordingPen import DecomposingRecordingPen
from fontTools.ttLib import TTFont
from PIL import Image
from playwright.sync_api import sync_playwright

ZOOMS = (0.7, 0.8, 0.9, 1.1, 1.33, 1.75)
WORDS = [("Save", "Sale", "Same"), ("Edit", "Exit"), ("Next", "Text"), ("Log in", "Log on"), ("Undo", "Redo")]
WORDS += [("Import", "Export"), ("Print", "Paint"), ("Reset", "Resend"), ("Copy", "Cope"), ("Page 3", "Page 8")]
HUES = ("#2e9e4f", "#d9453d", "#d59a1a", "#3a76d8")
PROSE = "the order for a meeting was moved to Friday and 1038 copies of each report went by post"
THEMES = {"light": ("#fff", "#eef0f3", "#30343a", "#c4c8d0"), "dark": ("#181a1f", "#2a2e36", "#d5d9e0", "#4b515c")}
STYLE = """
body {margin: 0; background: var(--paper); color: var(--ink); font: var(--size) text}
div {display: flex; align-items: center; gap: 0.7em; padding: 0.35em 1em; border-bottom: 1px solid var(--line)}
div:nth-child(3n) {background: var(--panel)}
p {flex: 1; margin: 0; height: 1.4em; overflow: hidden}
i {font: 1.3em/1.35em icons; width: 1.35em; text-align: center}
b {font-weight: 400; padding: 0.4em 1.1em; border: 1px solid var(--line); border-radius: 4px; background: var(--panel)}
b.main {background: #6a45d1; border-color: #6a45d1; color: white}
u {padding: 0.2em; text-decoration: none}
"""
BOXES = (
    "[...document.querySelectorAll('[title]')].map(e => [e.title, e.getBoundingClientRect()])"
    ".map(([name, r]) => [name, [r.x, r.y, r.width, r.height]])"
)


def glyphs(path: Path) -> list[int]:
    """A code point for each distinct outline of an icon font."""
    font, outlines = TTFont(path), {}
    shapes = font.getGlyphSet()
    for code, name in sorted(font.getBestCmap().items()):
        shapes[name].draw(pen := DecomposingRecordingPen(shapes))
        if pen.value and code >= 0xE000:
            outlines.setdefault(str(pen.value), code)
    return list(outlines.values())


def families(codes: list[int], rng: random.Random) -> list[list[tuple[str, str]]]:
    """Names and HTML of things that look alike. The first of each family is cropped."""
    runs = [codes[start : start + 3] for start in rng.sample(range(0, len(codes) - 3, 3), 11)]
    found = [[(f"icon-{code:x}", f"<i title>&#{code};</i>") for code in run] for run in runs[1:]]
    found.append([(f"badge-{hue[1:]}", f"<i title style=color:{hue}>&#{runs[0][0]};</i>") for hue in HUES])
    for words, tag in zip(rng.sample(WORDS, 5), ("b", "b", "b class=main", "b class=main", "u"), strict=True):
        found.append([(word.replace(" ", "-"), f"<{tag} title>{word}</{tag[0]}>") for word in words])
    return [[(name, html.replace("title", f"title={name}")) for name, html in family] for family in found]


def rows(things: list[tuple[str, str]], rng: random.Random) -> str:
    parts = [html for _, html in rng.sample(things * 2, 2 * len(things))]
    prose = (" ".join(rng.choices(PROSE.split(), k=12)) for _ in parts)
    return "".join(f"<div>{''.join(parts[n : n + 7])}<p>{next(prose)}</div>" for n in range(0, len(parts), 7))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--font", type=Path, required=True)
    parser.add_argument("--icons", type=Path, required=True)
    parser.add_argument("--size", type=float, default=14, help="of the text, in CSS pixels")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, folder = random.Random(arguments.seed), arguments.folder
    kinds = families(glyphs(arguments.icons), rng)
    things, numbers = [thing for kind in kinds for thing in kind], {kind[0][0]: n for n, kind in enumerate(kinds, 1)}
    fonts = "".join(
        f"@font-face {{font-family: {name}; src: url(data:;base64,{base64.b64encode(path.read_bytes()).decode()})}}"
        for name, path in (("text", arguments.font), ("icons", arguments.icons))
    )
    labels = {"images": [], "annotations": [], "categories": [{"id": n, "name": name} for name, n in numbers.items()]}
    for part in ("images", "crops"):
        (folder / part).mkdir(parents=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for zoom in (1, *ZOOMS):
            page = browser.new_page(viewport={"width": 1100, "height": 720}, device_scale_factor=zoom)
            page.set_content(f"<!doctype html><style>{fonts}{STYLE}</style><body>")
            for theme in ["light"] if zoom == 1 else THEMES:
                colours = "--paper: {}; --panel: {}; --ink: {}; --line: {}".format(*THEMES[theme])
                page.evaluate("s => document.body.style = s", f"--size: {arguments.size}px; {colours}")
                page.evaluate("s => document.body.innerHTML = s", rows(things, rng))
                image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")  # it waits for the fonts
                boxes = [(name, [zoom * x for x in box]) for name, box in page.evaluate(BOXES) if name in numbers]
                if zoom == 1:
                    for name, (x, y, width, height) in boxes:
                        image.crop((x, y, x + width, y + height)).save(folder / "crops" / f"{name}.png")
                    continue
                file, number = f"images/{theme}-{zoom}.png", len(labels["images"])
                image.save(folder / file)
                labels["images"].append({"id": number, "file_name": file, "zoom": zoom})
                labels["annotations"] += [{"image_id": number, "category_id": numbers[n], "bbox": b} for n, b in boxes]
            page.close()
    (folder / "annotations.json").write_text(json.dumps(labels))


if __name__ == "__main__":
    main()
