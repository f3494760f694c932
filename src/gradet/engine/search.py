"""The whole pipeline: pyramid, sieve, local maxima, verifiers, merging."""

import math
from typing import NamedTuple

import numpy as np

from gradet.engine.candidates import ANGLE, HEIGHT, LOG_ODDS, WIDTH
from gradet.engine.merge import ONE_OBJECT, merge
from gradet.engine.program import compile_sieve
from gradet.engine.pyramid import Pyramid
from gradet.engine.scan import scan
from gradet.engine.threads import in_parallel
from gradet.engine.tiles import plan_tiles
from gradet.engine.verifier import Net, compile_verifier, verify
from gradet.model import Model, Verifier

STRICT_SIZE = 24.0  # stages are strictest for objects up to this size, where windows are most numerous
_TILES_PER_JOB = 48
_CANDIDATES_PER_JOB = 72
_NEAR_COPY = 0.6  # overlap at which the next verifier would see much the same patch
_FIRST_LOOK = 0.5  # its share in the final log-odds


class Scope(NamedTuple):
    """What to search for."""

    min_size: float
    max_size: float = math.inf
    rotation: float = 0.0


class Engine:
    """A model, compiled. It holds nothing that a search changes."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.program = compile_sieve(model)
        self.nets = [compile_verifier(verifier, len(model.classes)) for verifier in model.verifiers]
        self.strict_step = STRICT_SIZE / model.object_size
        self._least_box = min(math.sqrt(math.prod(cell.box)) for cell in model.walk() if not cell.children)
        log_areas = 2 * (math.log2(STRICT_SIZE) + np.arange(len(model.size_prior)))
        self._size_prior = log_areas, np.array(model.size_prior, float)

    def first_step(self, scope: Scope) -> float:
        """Image pixels for each pixel of the finest level, which covers sizes from just under the smallest."""
        return scope.min_size * 2 ** (0.25 / self.model.levels_per_octave) / self.model.object_size

    def pyramid(self, image: np.ndarray, scope: Scope, threads: int = 1, brief: bool = False) -> Pyramid:
        return Pyramid(image, self.first_step(scope) < 1.6, threads, brief)

    def tiles(self, pyramid: Pyramid, scope: Scope, turns: np.ndarray | None = None) -> np.ndarray:
        """Every tile of the search, up to objects somewhat larger than the picture."""
        per_octave, first = self.model.levels_per_octave, self.first_step(scope)
        largest = min(scope.max_size * 2 ** (0.5 / per_octave), 1.5 * math.sqrt(pyramid.width * pyramid.height))
        levels = 1 + max(int(per_octave * math.log2(largest / (first * self._least_box))), 0)
        turns = self.turns(scope.rotation) if turns is None else turns
        return plan_tiles(self.program, pyramid.width, pyramid.height, first, 2 ** (1 / per_octave), levels, turns)

    def turns(self, rotation: float) -> np.ndarray:
        """Angles, upright among them, that leave nothing within `rotation` further off than the model's tilt."""
        tilt = self.model.tilt
        if rotation <= tilt:
            return np.zeros(1)
        each_way, around = math.ceil((rotation - tilt) / (2 * tilt)), math.ceil(180 / tilt)
        if 2 * each_way + 1 >= around:
            return (np.arange(around) - around // 2) * (360 / around)
        return np.arange(-each_way, each_way + 1) * (2 * rotation / (2 * each_way + 1))

    def search(self, pyramid: Pyramid, scope: Scope, threads: int = 1, turns: np.ndarray | None = None) -> np.ndarray:
        """Merged candidates, best first, with uncalibrated log-odds.

        Tiles and candidates are independent, and jobs are joined in order, so `threads` cannot change the result.
        """
        found = self.verified(pyramid, scope, threads, turns)
        floor = self.model.verifiers[-1].threshold if self.nets else -math.inf
        if self.nets and self.model.second_look:  # it both sharpens the box and checks the score
            first, floor = merge(found, floor, ONE_OBJECT, self.model.verifiers[-1].sure), -math.inf
            found = self._verify(self.nets[-1]._replace(memory=_FIRST_LOOK), pyramid, first, scope, threads)
        if any(self.model.size_prior):
            found = found[found[:, LOG_ODDS] >= floor]
            found[:, LOG_ODDS] += np.interp(np.log2(found[:, WIDTH] * found[:, HEIGHT]), *self._size_prior)
            floor = -math.inf
        if self.model.lean > scope.rotation:
            found[:, ANGLE] = found[:, ANGLE].clip(-scope.rotation, scope.rotation) if scope.rotation else 0
        return merge(found, floor, ONE_OBJECT, -math.inf)

    def verified(self, pyramid: Pyramid, scope: Scope, threads: int = 1, turns: np.ndarray | None = None) -> np.ndarray:
        """Every candidate that reaches the last verifier, as it scores and corrects them."""
        found = self.propose(pyramid, scope, threads, turns)
        for before, net in zip(self.model.verifiers, self.nets[1:], strict=False):
            found = self._verify(net, pyramid, pass_on(before, found), scope, threads)
        return found

    def propose(self, pyramid: Pyramid, scope: Scope, threads: int = 1, turns: np.ndarray | None = None) -> np.ndarray:
        """The sieve's local maxima, as the first verifier, if any, scores and corrects them."""
        tiles = self.tiles(pyramid, scope, turns)

        large = len(tiles) > _TILES_PER_JOB
        each = min(len(tiles) // (16 * threads) + 4, _TILES_PER_JOB) if large else _TILES_PER_JOB

        def job(index: int) -> np.ndarray:
            found = scan(self.program, pyramid, tiles[index * each :][:each], self.strict_step)
            found = verify(self.nets[0], pyramid, found, max(scope.rotation, self.model.lean)) if self.nets else found
            if len(self.nets) > 1 and large:  # a large search must not hoard its rejects
                found = found[found[:, LOG_ODDS] >= self.model.verifiers[0].threshold]
            return found

        return _joined(in_parallel(job, -(-len(tiles) // each), threads))

    def _verify(self, net: Net, pyramid: Pyramid, found: np.ndarray, scope: Scope, threads: int) -> np.ndarray:
        each = max(len(found) // (32 * threads), _CANDIDATES_PER_JOB)

        def job(index: int) -> np.ndarray:
            return verify(net, pyramid, found[index * each :][:each], max(scope.rotation, self.model.lean))

        return _joined(in_parallel(job, len(found) // each + 1, threads))


def pass_on(verifier: Verifier, found: np.ndarray) -> np.ndarray:
    """The candidates that the next verifier needs to see."""
    return merge(found, verifier.threshold, _NEAR_COPY, verifier.sure)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
