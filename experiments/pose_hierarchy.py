"""Fleuret and Geman's section 8: the work of the pose hierarchy, against testing every finest cell everywhere."""

import time
from dataclasses import replace

import common
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.patches import Rectangle

import gradet
from gradet.engine.search import Engine, Scope
from gradet.engine.work import measure_work

TIERS = "location 4×4", "scale", "tilt", "elongation", "location 2×2"


def gain(where: np.ndarray, box: np.ndarray) -> float:
    """The tests a pixel in the middle quarter of a box's sides, where its windows are counted, over those elsewhere."""
    x, y = np.rint(box.reshape(2, 2).T @ [[0.625, 0.375], [0.375, 0.625]]).astype(int)
    return where[slice(*y), slice(*x)].mean() / where[1:-1, 1:-1].mean()  # the edge holds the lanes past it


def main() -> None:
    given = common.arguments(__doc__)
    rng, (faces, folds) = np.random.default_rng(given.seed), common.orl(given.data)
    tree = gradet.train(common.subset(faces, folds != 0), "graded", seed=given.seed).model
    flat = replace(tree, cells=tuple(cell for cell in tree.walk() if not cell.children))
    scenes = common.pasted_scenes(rng, common.subset(faces, folds == 0), common.backgrounds(given.data)[1])

    works, maps, gains = {}, {}, {}
    for name, model in (("hierarchy", tree), ("finest cells everywhere", flat)):
        detector, engine = gradet.Detector(model), Engine(model)
        works[name] = [measure_work(engine, pixels, Scope(model.min_size)) for pixels, _ in scenes]
        started = time.process_time()
        found = common.recall(detector, scenes)
        print(f"{name}: {(time.process_time() - started) / len(scenes) * 1e3:.1f} ms a scene; {found}")
        tests, gathered = np.mean([(work.tests, work.gathered) for work in works[name]], 0)
        print(f"  {tests / 1e6:,.0f} M tests, and {gathered / 1e6:,.0f} M bits gathered")
        # A face is only a face to the levels that suit its size, so those show where the work goes.
        sizes = [np.sqrt(np.diff(truth.boxes[0].reshape(2, 2), axis=0).prod()) for _, truth in scenes]
        maps[name] = [
            measure_work(engine, x, Scope(size / 1.1, size)).where for (x, _), size in zip(scenes, sizes, strict=True)
        ]
        gains[name] = [gain(where, truth.boxes[0]) for where, (_, truth) in zip(maps[name], scenes, strict=True)]
        print(f"  at the face's own size, {np.median(gains[name]):.1f} times the mean work lies at its centre (median)")
    ratios = [b.tests / a.tests for a, b in zip(*works.values(), strict=True)]
    totals = [sum(work.tests for work in some) for some in works.values()]
    print(f"{totals[1] / totals[0]:.1f} times fewer tests; {min(ratios):.1f} to {max(ratios):.1f} by scene")

    figure, axes = common.panels(3, 3.3, 2.7)
    shown = int(np.argsort(gains["hierarchy"])[len(scenes) // 2])
    left, top, right, bottom = scenes[shown][1].boxes[0]
    inner = {name: some[shown][1:-1, 1:-1] for name, some in maps.items()}
    shades = LogNorm(np.median(inner["hierarchy"]) / 2, max(where.max() for where in inner.values()), clip=True)
    for one, (name, where) in zip(axes, inner.items(), strict=False):
        picture = one.imshow(where, "magma", shades)
        one.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color="cyan"))
        one.set(xticks=[], yticks=[], title=name)
    figure.colorbar(picture, ax=axes[:2], label="tests a pixel", shrink=0.8)
    stages = np.array([row for work in works["hierarchy"] for row in work.stages if row.stage == 0])
    entered = np.bincount(stages[:, 1], stages[:, 3]) / [1, 2, 4, 8, 32]
    axes[2].bar_label(axes[2].barh(TIERS, 100 * entered / entered[0]), fmt="%.1f")
    axes[2].set(xlabel="% of places that a cell tests", ylim=(4.6, -0.6), xlim=(0, 125))
    common.save(figure, given.figures, "graded-work")


if __name__ == "__main__":
    main()
