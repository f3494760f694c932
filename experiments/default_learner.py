"""Do ρ-decomposable arrangements, or pose cells, improve the default learner's sieve?"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import common
import numpy as np

from gradet.boxes import overlaps
from gradet.engine.candidates import HEIGHT, LOG_ODDS, WIDTH, X, Y
from gradet.engine.search import STRICT_SIZE, Engine, Scope
from gradet.labels import read_labels
from gradet.learn.boosted import learner as sieve
from gradet.learn.boosted.arrangements import Samples, _best_test, fit_log_odds
from gradet.learn.data.examples import gather
from gradet.learn.data.poses import Drawn
from gradet.learn.data.windows import WindowTests
from gradet.learn.graded.decomposable import RHO
from gradet.learn.plan import Plan, make_plan
from gradet.learn.progress import Progress
from gradet.model import Model

BUDGET = {"windows": 30_000, "draws": 3000, "mined_pixels": 8e7}  # a fraction of the usual, to finish soon
CANDIDATES = 30, 100, 200  # a picture, on average
OVERLAP = 0.4  # the nets correct a box that is this near
TIMINGS = 3


@dataclass(frozen=True, eq=False)
class YawPlan(Plan):
    """Its shapes are faces that look left, ahead and right. A turned face is mirrored to serve either side."""

    sides: np.ndarray

    def draw(self, count: int, among: np.ndarray, weights: np.ndarray | float = 1.0) -> Drawn:
        if not (side := self.sides[among[0]]):
            return super().draw(count, among, weights)
        drawn = super().draw(count, np.flatnonzero(self.sides), weights)
        return drawn._replace(mirrored=self.sides[drawn.chosen] != side)


def main() -> None:
    given = common.arguments(__doc__)
    plan = face_plan(given.data / "faces-train", np.random.default_rng(given.seed))
    print(f"{len(plan.examples)} faces")
    sieves = dict(variants(plan))
    scenes = read_labels(given.data / "faces-train" / "scenes" / "val.json").images
    engines, scope = {name: Engine(model) for name, model in sieves.items()}, Scope(STRICT_SIZE)
    found, seconds, faces = {name: [] for name in sieves}, dict.fromkeys(sieves, 0.0), []
    for scene in scenes:
        boxes = scene.boxes[~scene.ignored]
        faces.append(boxes[(boxes[:, 2:] - boxes[:, :2]).prod(1) >= STRICT_SIZE**2])
        pyramid = engines["default"].pyramid(scene.read(), scope)
        for name, engine in engines.items():  # in turn, so that a busy machine slows all alike
            times = []
            for _ in range(TIMINGS):
                start, candidates = time.process_time(), engine.propose(pyramid, scope)
                times.append(time.process_time() - start)
            found[name].append(candidates)
            seconds[name] += min(times)
    print(f"Of {sum(map(len, faces))} faces, the share covered by {CANDIDATES} candidates a picture, and by all:")
    for name in sieves:
        shares = " ".join(f"{share:.1%}" for share in covered(found[name], faces))
        count = sum(map(len, found[name])) / len(scenes)
        print(f"  {name:40} {shares} ({count:.0f}), in {1e3 * seconds[name] / len(scenes):.2f} ms")


def face_plan(folder: Path, rng: np.random.Generator) -> Plan:
    """The WIDER faces that have keypoints, with some scenes as background."""
    faces = read_labels([folder / "crops" / "train.json", folder / "scenes" / "train.json"])
    sheets = [image for image in faces.images if image.tile and "wider" in image.path.name]
    scenes = [image for image in faces.images if image.exhaustive][::8]
    images = [
        replace(image, ignored=image.ignored | np.isnan(image.keypoints).any((1, 2))) for image in sheets + scenes
    ]
    plan = make_plan(gather(replace(faces, images=tuple(images)), [], rng, Progress()), rng, Progress())
    return replace(plan, budget=plan.budget._replace(**BUDGET))


def variants(plan: Plan) -> Iterator[tuple[str, Model]]:
    default = sieve.learn_sieve(plan)
    yield "default", default
    yield "default, another draw", sieve.learn_sieve(plan)
    for factor in (2, 4):
        yield f"default, {factor} times the arrangements", sieve.learn_sieve(lengthened(plan, factor))
    decomposable = partial(grow_decomposable, pixels_read(default))
    with patch.object(sieve, "ARRANGEMENT_SIZE", 4):  # which splits into two pairs
        yield "four tests", sieve.learn_sieve(plan)
        yield "four tests, all ρ-decomposable", grown_by(plan, decomposable)
    yield "pose cells", sieve.learn_sieve(by_yaw(plan))
    yield "pose cells, a third of the arrangements", sieve.learn_sieve(by_yaw(lengthened(plan, 1 / 3)))


def lengthened(plan: Plan, factor: float) -> Plan:
    goals = tuple(g._replace(arrangements=8 * round(g.arrangements * factor / 8)) for g in plan.budget.goals)
    return replace(plan, budget=plan.budget._replace(goals=goals))


def by_yaw(plan: Plan) -> YawPlan:
    """Thirds, by how far the eyes and mouth lie to one side of the box."""
    examples, (shape,) = plan.examples, plan.shapes
    yaws = (examples.keypoints[..., 0].mean(1) - examples.boxes[:, 0]) / examples.boxes[:, 2]
    sides = np.sign(yaws) * (np.abs(yaws) > np.quantile(np.abs(yaws), 1 / 3))
    shapes = tuple(shape._replace(members=np.flatnonzero(sides == side)) for side in (-1, 0, 1))
    return YawPlan(**vars(plan) | {"shapes": shapes}, sides=sides)


def grown_by(plan: Plan, grow: Callable) -> Model:
    """The default sieve, but with its arrangements chosen in another way."""
    with patch.object(sieve, "grow", grow):
        return sieve.learn_sieve(plan)


def pixels_read(model: Model) -> np.ndarray:
    """(2, tests): a number for each of the two pixels that a test compares."""
    numbered, _ = sieve._number_tests(WindowTests(model.planes, model.cells[0].window, border=4))
    places, steps = numbered[:, 1:3], np.array([plane.displacement for plane in model.planes])[numbered[:, 0]]
    return np.stack([places, places + steps]) @ [1, 1000]


def grow_decomposable(
    pixels: np.ndarray,
    rng: np.random.Generator,
    objects: Samples,
    background: Samples,
    allowed: np.ndarray,
    size: int,
    draws: int,
) -> tuple[list[int], int]:
    """As `grow`, but two pairs that are ρ-decomposable on the kind of window that they vote for."""
    slope, intercept = fit_log_odds(objects.counts, background.counts)
    drawn = objects.draw(rng, draws, -slope, -intercept), background.draw(rng, draws, slope, intercept)
    grown = []
    for sign, voted in ((1, objects), (-1, background)):
        fair, tests = rng.integers(len(voted), size=draws), []
        for depth in range(size + 2):
            if depth == size:  # the first pair was chosen blind to the second, so choose it again
                tests = tests[2:]
            usable = allowed & ~np.isin(pixels, pixels[:, tests]).any(0) & joinable(voted, fair, tests)
            usable[tests[-1:]] = True  # a repeated test makes a smaller arrangement
            tallies = tally(objects, drawn[0], tests), tally(background, drawn[1], tests)
            test, gain = _best_test(*tallies, usable, draws, sign, slope)
            tests = [*tests, test]
            if len(tests) == size:
                grown.append((gain, tests, sign))
    return max(grown)[1:]


def tally(samples: Samples, among: np.ndarray, tests: list[int]) -> np.ndarray:
    """For each test, how many of these samples have it and all of `tests`."""
    for test in tests:
        among = samples.having(among, test)
    return samples.tally(among)


def joinable(samples: Samples, among: np.ndarray, tests: list[int]) -> np.ndarray:
    """The tests that may come next: the two of a pair must be correlated, and so must the pairs."""

    def correlated(left: list[int], right: list[int]) -> np.ndarray:
        """Whether `left` is, with `right` and each test."""
        with_left, q, both = (tally(samples, among, part) / len(among) for part in (left, right, left + right))
        p = with_left[left[0]]
        return both - p * q >= RHO * np.sqrt(p * (1 - p) * q * (1 - q))

    if len(tests) == 3:
        return correlated(tests[2:], []) & correlated(tests[:2], tests[2:])
    return correlated(tests, []) if tests else np.ones(2 * samples.tests, bool)


def covered(found: list[np.ndarray], faces: list[np.ndarray]) -> list[float]:
    """The share of faces near one of the best candidates of all pictures, for each of CANDIDATES and for them all."""
    # A large window is likelier to hold a face, since there are fewer of them.
    scores = [rows[:, LOG_ODDS] + np.log(rows[:, WIDTH] * rows[:, HEIGHT]) for rows in found]
    best = []
    for rows, score, boxes in zip(found, scores, faces, strict=True):
        centres, halves = rows[:, [X, Y]], rows[:, [WIDTH, HEIGHT]] / 2
        near = overlaps(boxes, np.hstack([centres - halves, centres + halves])) >= OVERLAP
        best.extend(np.where(near, score, -np.inf).max(1, initial=-np.inf))
    ranked = np.sort(np.concatenate(scores))[::-1]
    limits = [*(ranked[: count * len(found)][-1] for count in CANDIDATES), ranked[-1]]
    return [np.mean(np.array(best) >= limit) for limit in limits]


if __name__ == "__main__":
    main()
