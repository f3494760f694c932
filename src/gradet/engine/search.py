"""The whole pipeline: pyramid, sieve, local maxima, verifiers, non-maximum suppression."""

import math
from typing import NamedTuple

import numpy as np

from gradet.engine.candidates import ANGLE, HEIGHT, LOG_ODDS, WIDTH, X, Y
from gradet.engine.crowds import follow_crowds
from gradet.engine.program import compile_sieve
from gradet.engine.pyramid import Pyramid
from gradet.engine.scan import scan
from gradet.engine.suppression import ONE_OBJECT, suppress
from gradet.engine.threads import in_parallel
from gradet.engine.tiles import plan_tiles
from gradet.engine.verifier import CompiledVerifier, compile_verifier, verify
from gradet.model import Model, Verifier

SMALLEST = 4.0  # pixels; nothing smaller has a shape
STRICT_SIZE = 24.0  # stages are strictest for objects up to this size, where windows are most numerous
_TILES_PER_JOB = 48
_CANDIDATES_PER_JOB = 72
_NEAR_COPY = 0.6  # overlap at which the next verifier would see much the same patch
_PROMISING = -2.5  # log-odds from which a place in a crowd gets another look
_FIRST_LOOK = 0.5  # its share in the final log-odds


class Scope(NamedTuple):
    """What to search for. With `own_sizes`, each of a model's references starts at its own smallest size."""

    min_size: float
    max_size: float = math.inf
    rotation: float = 0.0
    own_sizes: bool = False


class Engine:
    """A model, compiled. It holds nothing that a search changes."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.program = compile_sieve(model)
        self.verifiers = [compile_verifier(verifier, len(model.classes)) for verifier in model.verifiers]
        self.strict_step = STRICT_SIZE / model.object_size
        self._least_box = min(math.sqrt(math.prod(cell.box)) for cell in model.walk() if not cell.children)
        log_areas = 2 * (math.log2(STRICT_SIZE) + np.arange(len(model.size_prior)))
        self._size_prior = log_areas, np.array(model.size_prior, float)

    def scope(self, width: int, height: int, min_size: float | None, max_size: float | None, rotation: float) -> Scope:
        """What to search a picture for. Without a `min_size`, the model's own gives way to a small picture or limit."""
        largest = float(max_size or math.inf)
        usual = min(self.model.min_size, 0.6 * math.sqrt(width * height), largest / 2)
        rotation = rotation if self.model.tilt < 180 else 0  # an object with no upright has no angle
        return Scope(float(min_size or max(usual, SMALLEST)), largest, float(rotation))

    def first_step(self, scope: Scope) -> float:
        """Image pixels for each pixel of the finest level, which covers sizes from just under the smallest."""
        return scope.min_size * 2 ** (0.25 / self.model.levels_per_octave) / self.model.object_size

    def pyramid(self, image: np.ndarray, scope: Scope, threads: int = 1, brief: bool = False) -> Pyramid:
        return Pyramid(image, self.first_step(scope) < 1.6, threads, brief)

    def tiles(self, pyramid: Pyramid, scope: Scope, angles: np.ndarray | None = None) -> np.ndarray:
        """Every tile of the search, up to objects somewhat larger than the picture."""
        per_octave, first = self.model.levels_per_octave, self.first_step(scope)
        largest = min(scope.max_size * 2 ** (0.5 / per_octave), 1.5 * math.sqrt(pyramid.width * pyramid.height))
        levels = 1 + max(int(per_octave * math.log2(largest / (first * self._least_box))), 0)
        angles = self.angles(scope.rotation) if angles is None else angles
        return plan_tiles(self.program, pyramid.width, pyramid.height, first, 2 ** (1 / per_octave), levels, angles)

    def angles(self, rotation: float) -> np.ndarray:
        """Angles, upright among them, that leave nothing within `rotation` further off than the model's tilt."""
        tilt = self.model.tilt
        if rotation <= tilt:
            return np.zeros(1)
        each_way, around = math.ceil((rotation - tilt) / (2 * tilt)), math.ceil(180 / tilt)
        if 2 * each_way + 1 >= around:
            return (np.arange(around) - around // 2) * (360 / around)
        return np.arange(-each_way, each_way + 1) * (2 * rotation / (2 * each_way + 1))

    def search(self, pyramid: Pyramid, scope: Scope, threads: int = 1, angles: np.ndarray | None = None) -> np.ndarray:
        """One candidate for each object, best first, with uncalibrated log-odds.

        Tiles and candidates are independent, and jobs are joined in order, so `threads` cannot change the result.
        """
        found = self.verified(pyramid, scope, threads, angles)
        if self.verifiers:
            last = self.model.verifiers[-1]
            if self.model.second_look:  # it both sharpens the box and checks the score
                found = self._look_again(pyramid, found, scope, threads)
            else:
                found = found[found[:, LOG_ODDS] >= last.threshold]
            if self.model.crowds:
                found = follow_crowds(found, lambda places: self._look_at(pyramid, places, scope, threads))
        if any(self.model.size_prior) and not self.model.early_prior:
            self._add_prior(found, 1.0)
        if self.model.lean > scope.rotation:
            found[:, ANGLE] = found[:, ANGLE].clip(-scope.rotation, scope.rotation) if scope.rotation else 0
        return suppress(found, -math.inf, ONE_OBJECT, sure=-math.inf)

    def verified(
        self, pyramid: Pyramid, scope: Scope, threads: int = 1, angles: np.ndarray | None = None
    ) -> np.ndarray:
        """Every candidate that reaches the last verifier, as it scores and corrects them."""
        return self.cascade(pyramid, self.propose(pyramid, scope, threads, angles), scope, threads, start=1)[-1]

    def propose(self, pyramid: Pyramid, scope: Scope, threads: int = 1, angles: np.ndarray | None = None) -> np.ndarray:
        """The sieve's local maxima, as the first verifier, if any, scores and corrects them.

        Each job does both, while its part of the picture is in the cache.
        """
        tiles = self.tiles(pyramid, scope, angles)
        large = len(tiles) > _TILES_PER_JOB
        each = min(len(tiles) // (16 * threads) + 4, _TILES_PER_JOB) if large else _TILES_PER_JOB

        def job(index: int) -> np.ndarray:
            found = scan(self.program, pyramid, tiles[index * each :][:each], self.strict_step)
            if self.verifiers:
                found = self._scored(self.verifiers[0], pyramid, found, scope)
            if len(self.verifiers) > 1 and large:  # a large search must not hoard its rejects
                found = found[found[:, LOG_ODDS] >= self.model.verifiers[0].threshold]
            return found

        return _joined(in_parallel(job, -(-len(tiles) // each), threads))

    def cascade(
        self, pyramid: Pyramid, found: np.ndarray, scope: Scope, threads: int = 1, start: int = 0
    ) -> list[np.ndarray]:
        """The candidates at each step: as given, and then as each verifier from number `start` on leaves them."""
        steps = [found]
        for number in range(start, len(self.verifiers)):
            given = pass_on(self.model.verifiers[number - 1], steps[-1]) if number else found
            steps.append(self._verify(self.verifiers[number], pyramid, given, scope, threads))
        return steps

    def _look_again(self, pyramid: Pyramid, found: np.ndarray, scope: Scope, threads: int) -> np.ndarray:
        last = self.model.verifiers[-1]
        found = suppress(found, last.threshold, ONE_OBJECT, last.sure)
        return self._verify(self.verifiers[-1]._replace(memory=_FIRST_LOOK), pyramid, found, scope, threads)

    def _look_at(self, pyramid: Pyramid, places: np.ndarray, scope: Scope, threads: int) -> np.ndarray:
        """What the last two verifiers, each on its own, make of the places that a search could have proposed."""
        centres, areas = places[:, [X, Y]], places[:, WIDTH] * places[:, HEIGHT]
        inside = ((centres > 0) & (centres < (pyramid.width, pyramid.height))).all(1)
        places = places[inside & (areas > scope.min_size**2 / 2)]
        for verifier in self.verifiers[-2:]:
            places = self._verify(verifier._replace(memory=0.0), pyramid, places, scope, threads)
            places = suppress(places, _PROMISING, _NEAR_COPY)
        return self._look_again(pyramid, places, scope, threads)

    def _verify(
        self, verifier: CompiledVerifier, pyramid: Pyramid, found: np.ndarray, scope: Scope, threads: int
    ) -> np.ndarray:
        each = max(len(found) // (32 * threads), _CANDIDATES_PER_JOB)

        def job(index: int) -> np.ndarray:
            return self._scored(verifier, pyramid, found[index * each :][:each], scope)

        return _joined(in_parallel(job, len(found) // each + 1, threads))

    def _scored(self, verifier: CompiledVerifier, pyramid: Pyramid, found: np.ndarray, scope: Scope) -> np.ndarray:
        found = verify(verifier, pyramid, found, max(scope.rotation, self.model.lean))
        if self.model.early_prior:  # what a later verifier remembers has its share of the prior already
            self._add_prior(found, 1.0 if verifier is self.verifiers[0] else 1 - verifier.memory)
        return found

    def _add_prior(self, found: np.ndarray, share: float) -> None:
        found[:, LOG_ODDS] += share * np.interp(np.log2(found[:, WIDTH] * found[:, HEIGHT]), *self._size_prior)


def pass_on(verifier: Verifier, found: np.ndarray) -> np.ndarray:
    """The candidates that the next verifier needs to see."""
    return suppress(found, verifier.threshold, _NEAR_COPY, verifier.sure)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
