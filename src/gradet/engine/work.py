"""What the sieve really did on a picture: its tests, where they were spent, and the survivors of each stage."""

from typing import NamedTuple

import numpy as np

from gradet.engine import program as table
from gradet.engine import sieve, tiles
from gradet.engine.compaction import LANES, WORD_TESTS, position
from gradet.engine.planes import BLOCK_COLUMNS
from gradet.engine.scan import trace_tile
from gradet.engine.search import Engine, Scope

MAP_SIDE = 512


class StageWork(NamedTuple):
    """One stage of one cell. `cell` is its place in Model.walk, and `depth` is 0 for a root."""

    cell: int
    depth: int
    stage: int
    entered: int
    passed: int
    tests: int


class Work(NamedTuple):
    """The cost of one upright search.

    Attributes:
        tests: elementary tests done, with idle lanes, padding and the overlap of tiles.
        gathered: bits copied to bring scattered survivors together.
        where: the same tests by place, in squares of `square` pixels. Idle lanes past the picture count at its edge,
            and those of a gathered block with the living ones that kept it running.
        stages: each stage of each cell, with the windows that entered and passed it.
        candidates: the local maxima among the survivors, which go on to the verifier.
    """

    tests: int
    gathered: int
    where: np.ndarray
    square: int
    stages: tuple[StageWork, ...]
    candidates: np.ndarray


def measure_work(engine: Engine, image: np.ndarray, scope: Scope) -> Work:
    """Run the sieve as detection does, on a contiguous uint8 picture, with a trace of every stage on every block."""
    program, pyramid = engine.program, engine.pyramid(image, scope)
    lanes, square = program.tile[0] * program.tile[1], -(-max(image.shape[:2]) // MAP_SIDE)
    nodes = np.repeat(program.nodes, program.nodes[:, table.END_STAGE] - program.nodes[:, table.FIRST_STAGE], axis=0)
    depths = np.searchsorted(program.tiers[:, table.FIRST_NODE], nodes[:, table.PARENT], "right")
    tally, gathered, candidates = np.zeros((len(program.stages), 3), np.int64), 0, []
    where = np.zeros([-(-side // square) for side in image.shape[:2]])
    for tile in engine.tiles(pyramid, scope, np.zeros(1)):
        found, rows, numbers = trace_tile(program, pyramid, tile, engine.strict_step)
        candidates.append(found)
        stage, start, filled = rows[:, sieve.STAGE], rows[:, [sieve.START]], rows[:, [sieve.GATHERED]]
        number = start + np.arange(LANES)
        number = np.where(filled, numbers[number], number)
        masks = sieve.traced_vectors(rows, sieve.BEFORE, 2)
        present = masks[:, 0] | (filled == 0)
        x, y = position.py_func(number * present, -(-int(tile[tiles.COLUMNS]) // BLOCK_COLUMNS))  # type: ignore[attr-defined]
        own = (x >= tile[tiles.OWN_LEFT] - tile[tiles.LEFT]) & (x < tile[tiles.OWN_RIGHT] - tile[tiles.LEFT])
        own &= (y >= tile[tiles.OWN_TOP] - tile[tiles.TOP]) & (y < tile[tiles.OWN_BOTTOM] - tile[tiles.TOP])
        tests = LANES * program.stages[stage, table.TESTS]
        np.add.at(tally, stage, np.column_stack([(masks & own[:, None]).sum(2, int), tests]))
        _, blocks = np.unique(start[filled > 0], return_index=True)
        gathered += LANES * WORD_TESTS * int(program.tiers[depths[stage[filled[:, 0] > 0][blocks]], table.WORDS].sum())

        shares = present * (tests / present.sum(1))[:, None]
        spent = np.bincount((y * program.tile[0] + x).ravel(), shares.ravel(), lanes).reshape(program.tile[::-1])
        side = tile[tiles.STEP] * program.layout.stride / square
        down = _spread(image.shape[0] / 2 / square + tile[tiles.TOP] * side, side, len(spent), len(where))
        across = _spread(image.shape[1] / 2 / square + tile[tiles.LEFT] * side, side, spent.shape[1], where.shape[1])
        where += down.T @ spent @ across

    places = np.column_stack([nodes[:, table.CELL], depths, np.arange(len(nodes)) - nodes[:, table.FIRST_STAGE]])
    places, merged = np.unique(places, axis=0, return_inverse=True)
    totals = np.zeros((len(places), 3), np.int64)
    np.add.at(totals, merged.ravel(), tally)
    stages = tuple(StageWork(*row) for row in np.hstack([places, totals]).tolist())
    return Work(int(totals[:, 2].sum()), gathered, where, square, stages, np.concatenate(candidates))


def _spread(first: float, side: float, lanes: int, squares: int) -> np.ndarray:
    """(lanes, squares): the share of each lane's extent that lies in each square."""
    edges = np.concatenate([[-np.inf], np.arange(1, squares), [np.inf]])
    return np.diff(((edges - first) / side - np.arange(lanes)[:, None]).clip(0, 1), axis=1)
