"""The wing world of Fleuret and Geman's section 7: binary scenes of jagged lines, some of which pair up as wings."""

import numpy as np

SIDE = 16
STEPS = np.array([(1, 0), (1, 1), (0, 1)])  # outward and upward
CHANCES = 0.25, 0.5, 0.25


def random_steps(rng: np.random.Generator, count: int, length: int) -> np.ndarray:
    """(count, length) rows of STEPS."""
    return rng.choice(len(STEPS), (count, length), p=CHANCES)


def places(length: int, location: int) -> np.ndarray:
    """The `location` × `location` pixels of a subimage where a wing may start, so that as a whole it is centred."""
    return np.indices((location, location)).reshape(2, -1).T + np.array([SIDE, SIDE + length]) // 2 - location // 2


def subimages(
    rng: np.random.Generator, count: int, length: int, density: float, wings: bool, location: int = 1
) -> np.ndarray:
    """(count, SIDE, SIDE) black pixels, cut from scenes in which `density` lines start at each pixel.

    With `wings`, each has two more lines from its vertex, whose ends are each other's mirror image.
    """
    images = np.zeros((count, SIDE, SIDE), bool)

    def draw(owners: np.ndarray, starts: np.ndarray, sides: np.ndarray, steps: np.ndarray) -> None:
        lines = np.pad(STEPS[steps].cumsum(1), ((0, 0), (1, 0), (0, 0)))
        x, y = starts[:, :1] + sides[:, None] * lines[..., 0], starts[:, 1:] - lines[..., 1]
        seen = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < SIDE)
        images[np.broadcast_to(owners[:, None], x.shape)[seen], y[seen], x[seen]] = True

    for side in (-1, 1):  # lines reach in from below, and from the side that they lead away from
        owners = np.arange(count).repeat(rng.poisson(density / 2 * (SIDE + length) ** 2, count))
        starts = rng.integers(SIDE + length, size=(len(owners), 2)) - [length * (side > 0), 0]
        draw(owners, starts, np.full(len(owners), side), random_steps(rng, len(owners), length))
    if wings:
        left = random_steps(rng, count, length)
        right = rng.permuted(left, axis=1)  # the walks that end at the mirror image are those with the same steps
        vertices = rng.choice(places(length, location), count)
        for side, steps in ((-1, left), (1, right)):
            draw(np.arange(count), vertices, np.full(count, side), steps)
    return images


def maximum_likelihood(images: np.ndarray, length: int, vertices: np.ndarray | None = None) -> np.ndarray:
    """The paper's rule: whether two black lines of the right length lead from one pixel to mirrored ends.

    It misses no wing. It looks everywhere, unless it is told the `vertices` at which a wing may start.
    """
    tried = np.ndindex(SIDE, SIDE) if vertices is None else vertices
    return np.any([_wing_at(images, length, x, y) for x, y in tried], axis=0)


def _wing_at(images: np.ndarray, length: int, x: int, y: int) -> np.ndarray:
    found = images[:, y, x].copy()
    padded = np.pad(images[found], ((0, 0), (length, length), (length, length)))
    ends = []
    for side in (-1, 1):
        black = padded[:, y + length :: -1, x + length :: side][:, : length + 1, : length + 1]
        reached = np.zeros_like(black)
        reached[:, 0, 0] = True
        for _ in range(length):
            moved = np.pad(reached, ((0, 0), (1, 0), (1, 0)))
            reached = black & (moved[:, 1:, :-1] | moved[:, :-1, :-1] | moved[:, :-1, 1:])
        ends.append(reached)
    found[found] = (ends[0] & ends[1]).any((1, 2))
    return found


def diagonal_tests(images: np.ndarray) -> np.ndarray:
    """(tests, N): two black pixels that touch by a north-west, or a north-east, corner anywhere in a 2 × 2 block."""
    edges = np.stack([images[:, :-1, :-1] & images[:, 1:, 1:], images[:, :-1, 1:] & images[:, 1:, :-1]], 1)
    floated = edges[..., :-1, :-1] | edges[..., 1:, :-1] | edges[..., :-1, 1:] | edges[..., 1:, 1:]
    return np.ascontiguousarray(floated.reshape(len(images), -1).T)


def supports() -> np.ndarray:
    """(tests, pixels): the seven pixels that each diagonal test reads."""
    falling = np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1]], bool)
    places = np.ndindex(SIDE - 2, SIDE - 2)
    pads = [((y, SIDE - 3 - y), (x, SIDE - 3 - x)) for y, x in places]
    return np.array([np.pad(shape, pad).ravel() for shape in (falling, falling[:, ::-1]) for pad in pads])
