"""Find a patch of a photo again under other light, noise, JPEG, blur, size and angle, beside matchTemplate and ORB.

    python benchmarks/templates.py [PHOTO...]

Without arguments it uses scikit-image's sample photos. Each cell is the share of searches whose best hit has its centre
within a tenth of the patch's side of the truth. In brackets is the share in which that hit also passes the default
threshold. "Absent" counts searches of another photo that report anything. Times are CPU time on one thread.
"""

import argparse
import io
import time
from collections import defaultdict
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

import gradet

SIDE, LONGEST, PATCHES = 64, 512, 4
SAMPLES = ("astronaut", "coffee", "chelsea", "rocket", "camera", "coins", "immunohistochemistry")
CONDITIONS = ("same", "light", "noise", "JPEG", "blur", "size", "angle", "all")
Search = Callable[
    [np.ndarray, str], tuple[np.ndarray, bool] | None
]  # the best hit's centre, and whether it is reported


def changed(
    photo: np.ndarray, condition: str, centre: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The photo under a condition, and the matrix that carries its points there."""
    zoom = 2 ** rng.uniform(-0.5, 0.8) if condition in ("size", "all") else 1.0
    angle = rng.uniform(-30, 30) if condition in ("angle", "all") else 0.0
    matrix = cv2.getRotationMatrix2D(centre - 0.5, angle, 1) * zoom
    matrix[:, 2] += (zoom - 1) / 2
    size = np.rint(np.array(photo.shape[1::-1]) * zoom).astype(int)
    pixels = cv2.warpAffine(photo, matrix, size, flags=cv2.INTER_CUBIC).astype(float)
    if condition in ("light", "all"):  # another exposure, gamma and white balance, and uneven shade
        shade = cv2.resize(rng.uniform(0.45, 1.1, (4, 4)), size, interpolation=cv2.INTER_CUBIC)[..., None]
        pixels = 255 * (pixels / 255) ** 2 ** rng.uniform(-0.5, 0.5) * shade * rng.uniform(0.92, 1.08, 3)
    if condition == "blur":
        pixels = cv2.GaussianBlur(pixels, None, 1.5)
    if condition in ("noise", "all"):
        pixels += rng.normal(0, 15 if condition == "noise" else 6, pixels.shape)
    result = pixels.clip(0, 255).round().astype(np.uint8)
    if condition in ("JPEG", "all"):
        Image.fromarray(result).save(file := io.BytesIO(), "JPEG", quality=15 if condition == "JPEG" else 60)
        result = np.array(Image.open(file))
    return result, matrix


def patches(photo: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The top left corners of patches that someone might choose: the half with more contrast, of some at random."""
    corners = rng.integers(SIDE // 2, np.array(photo.shape[1::-1]) - 3 * SIDE // 2, (2 * PATCHES, 2))
    return sorted(corners, key=lambda at: -photo[at[1] :, at[0] :][:SIDE, :SIDE].mean(2).std())[:PATCHES]


def with_gradet(patch: np.ndarray) -> Search:
    detector = gradet.template(patch)

    def search(image, condition):
        found = detector.detect(image, threshold=0.05, rotation=30 * (condition in ("angle", "all")), threads=1)
        return (found.corners[0].mean(0), found.scores[0] >= detector.threshold) if len(found) else None

    return search


def with_match_template(patch: np.ndarray) -> Search:
    """It is told when the size or angle may differ, and then tries five sizes an octave and every 10°."""
    grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)

    def search(image, condition):
        image, hits = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), []
        for angle in range(-30, 31, 10) if condition in ("angle", "all") else [0]:
            matrix = cv2.getRotationMatrix2D(np.array(image.shape[::-1]) / 2, angle, 1)
            turned = cv2.warpAffine(image, matrix, image.shape[::-1]) if angle else image
            for zoom in 2 ** np.arange(-0.4, 0.9, 0.2) if condition in ("size", "all") else [1]:
                sized = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
                _, best, _, corner = cv2.minMaxLoc(cv2.matchTemplate(turned, sized, cv2.TM_CCOEFF_NORMED))
                hits.append((best, cv2.invertAffineTransform(matrix) @ [*np.add(corner, len(sized) / 2), 1]))
        best, centre = max(hits, key=lambda hit: hit[0])
        return centre, best >= 0.9

    return search


def with_orb(patch: np.ndarray) -> Search:
    """Lowe's ratio test and RANSAC. The default patch size of 31 would leave a small picture with no keypoints."""
    orb = cv2.ORB_create(5000, edgeThreshold=8, patchSize=19, fastThreshold=7)
    points, descriptors = orb.detectAndCompute(cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY), None)

    def search(image, condition):
        others, described = orb.detectAndCompute(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None)
        if not points or len(others) < 2:
            return None
        pairs = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(descriptors, described, k=2)
        good = [(points[a.queryIdx].pt, others[a.trainIdx].pt) for a, b in pairs if a.distance < 0.8 * b.distance]
        matrix, inliers = (
            cv2.estimateAffinePartial2D(*np.float32(good).transpose(1, 0, 2).copy()) if len(good) > 2 else (None, None)
        )
        return None if matrix is None else (matrix @ [SIDE / 2, SIDE / 2, 1], inliers.sum() >= 8)

    return search


METHODS = {"gradet": with_gradet, "matchTemplate": with_match_template, "ORB": with_orb}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", nargs="*")
    parser.add_argument("--only", choices=METHODS)
    arguments = parser.parse_args()
    if not (images := [Image.open(path) for path in arguments.photos]):
        import skimage.data

        images = [Image.fromarray(getattr(skimage.data, name)()) for name in SAMPLES]
    for image in images:
        image.thumbnail((LONGEST, LONGEST))
    photos = [np.array(image.convert("RGB")) for image in images]
    cv2.setNumThreads(1)
    print("| |", " | ".join(CONDITIONS), "| Absent | ms: same, size, all |\n" + "|---" * (len(CONDITIONS) + 3) + "|")
    for name in [arguments.only] if arguments.only else METHODS:
        rng, results, times = np.random.default_rng(0), defaultdict(list), defaultdict(list)
        for number, photo in enumerate(photos):
            for corner in patches(photo, rng):
                search, centre = METHODS[name](photo[corner[1] :, corner[0] :][:SIDE, :SIDE]), corner + SIDE / 2
                hit = search(photos[number - 1], "size")
                results["absent"].append(bool(hit and hit[1]))
                for condition in CONDITIONS:
                    scene, matrix = changed(photo, condition, centre, rng)
                    start = time.process_time()
                    hit = search(scene, condition)
                    times[condition].append(1e3 * (time.process_time() - start))
                    truth, zoom = matrix @ [*(centre - 0.5), 1] + 0.5, np.hypot(*matrix[0, :2])
                    right = bool(hit and np.hypot(*(hit[0] - truth)) <= zoom * SIDE / 10)
                    results[condition].append((right, right and hit[1]))
        cells = ["{:.0%} ({:.0%})".format(*np.mean(results[condition], axis=0)) for condition in CONDITIONS]
        spent = ", ".join(f"{np.mean(times[condition]):.1f}" for condition in ("same", "size", "all"))
        print(f"| {name} |", " | ".join(cells), f"| {np.mean(results['absent']):.0%} | {spent} |", flush=True)


if __name__ == "__main__":
    main()
