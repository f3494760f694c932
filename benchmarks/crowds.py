"""Train on ten of scikit-image's coins, which lie apart, and find the other fourteen packed into crowds."""

import argparse
import itertools

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data, filters, segmentation
from timing import header, row

import gradet
from gradet.boxes import overlaps

EXAMPLES = 10
COLUMNS, ROWS, PICTURES = 6, 5, 10
SIZE = 48  # of a coin in a crowd
PACKINGS = "square", "hexagonal"
GAPS = {"A quarter apart": 0.25, "Touching": 0.0, "Overlapping by a fifth": -0.2}  # of a coin's width


def coins() -> tuple[np.ndarray, list[Image.Image]]:
    """Each coin's box in the photo, and its pixels with its outline as transparency."""
    photo = data.coins()
    seeds = np.select([photo < 30, photo > 150], [1, 2])
    numbered, _ = ndimage.label(ndimage.binary_fill_holes(segmentation.watershed(filters.sobel(photo), seeds) == 2))
    boxes, sprites = [], []
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbered), 1):
        if (outline := numbered[rows, columns] == number).sum() > 500:
            boxes.append([columns.start, rows.start, columns.stop, rows.stop])
            sprites.append(Image.fromarray(np.dstack([photo[rows, columns], outline.astype(np.uint8) * 255])))
    return np.array(boxes), sprites


def crowd(rng: np.random.Generator, sprites: list[Image.Image], gap: float, hexagonal: bool) -> tuple:
    """A picture of coins in rows, laid down in any order, and their boxes."""
    step = SIZE * (1 + gap)
    y, x = np.indices((ROWS, COLUMNS)).reshape(2, -1)
    corners = np.rint(np.column_stack([x + y % 2 / 2, y * 0.75**0.5] if hexagonal else [x, y]) * step + 30).astype(int)
    picture = Image.fromarray(rng.normal(60, 4, corners.max(0)[::-1] + SIZE + 30).astype(np.uint8))
    for corner in rng.permutation(corners).tolist():
        sprite = sprites[rng.integers(len(sprites))].resize((SIZE, SIZE))
        picture.paste(sprite.getchannel("L"), corner, sprite)
    return picture, np.hstack([corners, corners + SIZE])


def trial(seed: int) -> list[tuple[int, int]]:
    """Coins found and false alarms, for each gap and packing. The seed also chooses the coins to teach."""
    rng, (boxes, sprites) = np.random.default_rng(seed), coins()
    taught, unseen = np.split(rng.permutation(len(boxes)), [EXAMPLES])
    detector = gradet.train([(data.coins(), boxes[taught], "coin", boxes[unseen])], seed=seed)
    counts = []
    for gap, packing in itertools.product(GAPS.values(), PACKINGS):
        hits = reported = 0
        for _ in range(PICTURES):
            picture, truth = crowd(rng, [sprites[n] for n in unseen], gap, packing == "hexagonal")
            found = detector.detect(picture)
            hits, reported = hits + (overlaps(truth, found.xyxy) >= 0.5).any(1).sum(), reported + len(found)
        counts.append((hits, reported - hits))
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    shares = np.array([trial(seed) for seed in range(parser.parse_args().seeds)]) / (PICTURES * ROWS * COLUMNS)
    header("Coins", "Packing", "Found", "With the worst seed", "False alarms a coin")
    for case, (found, alarms) in zip(itertools.product(GAPS, PACKINGS), shares.transpose(1, 2, 0), strict=True):
        row([*case, f"{found.mean():.0%}", f"{found.min():.0%}", f"{alarms.mean():.2f}"])
