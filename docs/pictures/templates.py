"""Make the picture of docs/templates.md: python docs/pictures/templates.py"""

import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from skimage import data

import gradet

here = Path(__file__).resolve().parent
sys.path.insert(0, str(here.parents[1] / "tests"))
from screens import crop, screen  # noqa: E402

crops, coins = {name: crop(name) for name in ("left", "green", "Save")}, data.coins()
icons, coin = gradet.template(crops, inverted=True), coins[102:148, 22:68]
sheet = Image.new("RGB", (1010, 370), "white")
draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)


def place(picture, left, top, caption="", found=None):
    picture = Image.fromarray(picture).convert("RGB")
    for box in () if found is None else found.xyxy:
        ImageDraw.Draw(picture).rectangle([*box[:2] - 2, *box[2:] + 2], outline="#ff8c00", width=2)
    sheet.paste(picture, (left, top))
    draw.text((left, top - 22), caption, "black", font)


for number, picture in enumerate(crops.values()):
    place(picture, 10 + 34 * number, 40, "Three crops" * (not number))
place(small := screen(0.8), 230, 40, "Zoom 0.8", icons.detect(small))
place(dark := screen(1.7, dark=True), 10, 170, "Zoom 1.7, in a dark theme", icons.detect(dark))
place(coin, 510, 40, "One crop")
place(coins, 610, 40, "Its best 24 at threshold=0", gradet.template(coin).detect(coins, threshold=0)[:24])
sheet.save(here / "templates.png", optimize=True)
