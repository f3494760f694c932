"""Each kernel against its twin."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st

from gradet.engine import levels
from gradet.engine.candidates import ANGLE, CELL, HEIGHT, KEYPOINTS, LABEL, LOG_ODDS, WIDTH, X, Y
from gradet.engine.jit import kernel
from gradet.engine.lanes import pointer
from gradet.engine.program import GATHER_COST, compile_sieve
from gradet.engine.pyramid import COLOUR, GREY, Pyramid
from gradet.engine.results import results
from gradet.engine.scan import scan
from gradet.engine.suppression import suppress
from gradet.engine.tiles import plan_tiles
from gradet.engine.verifier import compile_verifier, verify
from gradet.learn.data.windows import WindowTests
from gradet.model import Cell, EdgePlane, Layer, Model, RatioPlane, Stage, Verifier

seeds = st.integers(0, 2**32 - 1)


def picture(rng, low=4, high=90):
    shape = (*rng.integers(low, high, 2), 3)[: rng.integers(2, 4)]
    return rng.integers(0, 256, shape, np.uint8)


def pair(rng, low, high):
    return tuple(rng.integers(low, high + 1, 2).tolist())


def random_plane(rng):
    floating = pair(rng, 1, rng.choice([1, 3]))
    if rng.random() < 0.3:
        return EdgePlane([(1, 0), (-1, 0), (0, 1), (0, -1)][rng.integers(4)], int(rng.integers(5)), floating)
    return RatioPlane(pair(rng, 1, 5), pair(rng, 1, 5), pair(rng, -5, 5), float(rng.choice([0, 0.2, 2])), floating)


def random_cell(rng, stride, depth):
    window, stages, total = pair(rng, 1, 14), [], 0
    for index in range(rng.integers(1, 3)):
        count, cumulative = rng.integers(1, 30), bool(index and rng.integers(2))
        tests = [rng.integers(0, (4, *window, 2), (rng.integers(1, 5), 4)) for _ in range(count)]
        weights = rng.choice([-2, -1, 1, 1, 3], count)
        total = total * cumulative + sum(weight / 2 ** len(row) for row, weight in zip(tests, weights, strict=True))
        stages.append(Stage.of(tests, int(total), weights, cumulative, float(rng.integers(2))))
    finer = [s for s in (1, 2, 4) if s <= stride]
    children = tuple(
        random_cell(rng, int(rng.choice(finer)), depth - 1) for _ in range(rng.integers(3) if depth else 0)
    )
    return Cell(window, (8, 8), tuple(stages), children, stride, pair(rng, 0, stride - 1), int(rng.integers(2)))


def random_sieve(rng):
    cells = tuple(random_cell(rng, int(rng.choice([1, 1, 2, 4, 8])), 2) for _ in range(rng.integers(1, 3)))
    return Model(("a", "b"), tuple(random_plane(rng) for _ in range(4)), cells, 8)


def read(address, shape):
    return np.ctypeslib.as_array(ctypes.cast(int(address), ctypes.POINTER(ctypes.c_uint16)), shape)


@kernel
def resample(table, frame, left, top, columns, out, scratch):
    pitch = out.shape[1]
    levels.resample(pointer(table, 0), frame, left, top, columns, len(out), pointer(out, 0), pitch, pointer(scratch, 0))


def level(pyramid, frame, left, top, columns, rows):
    out = np.zeros((rows, columns + 16), np.int16)
    resample(pyramid.table, frame, left, top, columns, out, np.zeros(levels.scratch_size(columns), np.int32))
    return out[:, :columns]


@given(seeds)
def test_pyramid(seed):
    image = picture(np.random.default_rng(seed))
    pyramid = Pyramid(image, fine=True)
    for octave, expected in enumerate(twins.octaves(image, 9)):
        assert np.array_equal(read(pyramid.table[octave, GREY], expected.shape[:2]), twins.luma(expected))
        if octave:
            assert np.array_equal(read(pyramid.table[octave, COLOUR], (*expected.shape[:2], 4))[..., :3], expected)


def test_pyramid_on_threads():
    image = np.random.default_rng(0).integers(0, 256, (1301, 1777, 3), np.uint8)
    pyramid = Pyramid(image, threads=3)
    for octave, expected in list(enumerate(twins.octaves(image, 9)))[1:]:
        assert np.array_equal(read(pyramid.table[octave, GREY], expected.shape[:2]), twins.luma(expected))


@given(seeds, st.sampled_from([0.0, 0.0, 90.0, -33.0]))
def test_levels(seed, angle):
    rng = np.random.default_rng(seed)
    image, step, (left, top) = picture(rng), 2 ** rng.uniform(-1, 3), pair(rng, -40, 0)
    frame, (columns, rows) = (image.shape[1] / 2, image.shape[0] / 2, step, step, angle), pair(rng, 1, 70)
    expected = twins.sample(image, frame, left + 0.5 + np.arange(columns), top + 0.5 + np.arange(rows), grey=True)
    assert abs(level(Pyramid(image, fine=True), frame, left, top, columns, rows) - expected[..., 0]).max() <= 64


@given(seeds)
def test_planes(seed):
    rng = np.random.default_rng(seed)
    tests = WindowTests([random_plane(rng) for _ in range(4)], pair(rng, 1, 40))
    greys = rng.integers(0, rng.choice([3, 16321]), (2, *tests.size[::-1]))
    inside = np.s_[tests.border : -tests.border, tests.border : -tests.border]
    assert np.array_equal(tests(greys), [[twins.plane(grey, kind)[inside] for kind in tests.planes] for grey in greys])


def scanned(model, pyramid, step, angle, maxima, tile=None, gather_cost=None):
    """{(cell, anchor): count} from the engine, for one level."""
    program = compile_sieve(model)
    program = program._replace(tile=tile or program.tile)
    if gather_cost:
        program.tiers[:, GATHER_COST] = gather_cost
    tiles = plan_tiles(program, pyramid.width, pyramid.height, step, 2.0, 1, np.array([angle]))
    rows = scan(program, pyramid, tiles, step / 2, maxima).astype(float)
    x, y = (rows[:, X] - pyramid.width / 2) / step, (rows[:, Y] - pyramid.height / 2) / step
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    keys = np.rint([rows[:, CELL], x * cos - y * sin, y * cos + x * sin]).astype(int).T.tolist()
    found = dict(zip(map(tuple, keys), rows[:, LOG_ODDS], strict=True))
    assert len(found) == len(rows)
    return found


@given(seeds, st.sampled_from([0.0, 0.0, 90.0, 30.0]))
def test_sieve(seed, angle):
    rng = np.random.default_rng(seed)
    model, pyramid, step = random_sieve(rng), Pyramid(picture(rng, high=120)), 2.03
    grey = level(pyramid, (pyramid.width / 2, pyramid.height / 2, step, step, angle), -80, -80, 160, 160)
    cos, sin = np.cos(np.radians(angle)) * step, np.sin(np.radians(angle)) * step
    expected = {
        (cell, x, y): count
        for (cell, x, y), count in twins.sieve(model, grey, (80, 80), octaves_up=1).items()
        if abs(x * cos + y * sin) <= pyramid.width / 2 and abs(y * cos - x * sin) <= pyramid.height / 2
    }
    for gather_cost in (10**9, -(10**9)):  # never, and always
        assert scanned(model, pyramid, step, angle, maxima=False, gather_cost=gather_cost) == expected


@given(seeds, st.sampled_from([0.0, 30.0]))
def test_local_maxima_whatever_the_tiles(seed, angle):
    rng = np.random.default_rng(seed)
    model, pyramid = random_sieve(rng), Pyramid(picture(rng, 60, 170))
    cells, best = list(model.walk()), {}
    depth = [sum(cell in other.walk() for other in cells) for cell in cells]
    for (cell, x, y), count in scanned(model, pyramid, 2.03, angle, maxima=False).items():
        place = cells[cell].label, x, y
        best[place] = max(best.get(place, (-np.inf,)), (count, -depth[cell], -cell))
    expected = {}
    for (label, x, y), (count, _, cell) in best.items():
        near = range(-cells[-cell].stride, cells[-cell].stride + 1)
        around = [(best.get((label, x + i, y + j), [-np.inf])[0], -j, -i) for i in near for j in near]
        if max(around) == (count, 0, 0):
            expected[-cell, x, y] = count
    assert scanned(model, pyramid, 2.03, angle, maxima=True) == expected
    assert scanned(model, pyramid, 2.03, angle, maxima=True, tile=(32, 16), gather_cost=-(10**9)) == expected


def test_no_cap_on_candidates():
    everything = Cell((1, 1), (8, 8), (Stage.of([[(0, 0, 0, False)]], 0),))
    model = Model(("a",), (RatioPlane((1, 1), (1, 1), (1, 0)),), (everything,), 8)
    assert len(scanned(model, Pyramid(np.zeros((600, 800), np.uint8)), 2.0, 0.0, maxima=False)) == 401 * 301


@given(seeds, st.integers(0, 14), st.sampled_from([4, 6]), st.sampled_from([0.0, 1.5]))
def test_verifier(seed, count, channels, ceiling):
    rng = np.random.default_rng(seed)
    shapes = [((4, 4, channels, 16), 2), ((3, 3, 16, 32), 2), ((2, 4, 32, 2 + 5 + 2), 1)]
    layers = [Layer(rng.normal(0, np.prod(s[:3]) ** -0.5, s), rng.normal(0, 0.3, s[3]), stride) for s, stride in shapes]
    layers[:2], slack = [replace(layer, ceiling=ceiling) for layer in layers[:2]], 4 if ceiling else 1
    verifier, image = Verifier((20, 12), 1.5, tuple(layers), 0), picture(rng, 30)
    given = np.zeros((count, KEYPOINTS), np.float32)
    given[:, : ANGLE + 1] = rng.uniform([0, 0, 5, 5, -90], [30, 30, 60, 60, 90], (count, 5))
    found = verify(compile_verifier(verifier, 2), Pyramid(image), given, 180)
    assert len(found) == count
    for (x, y, width, height, angle), row in zip(given[:, : ANGLE + 1].astype(float), found, strict=True):
        frame = x, y, width * 1.5 / 20, height * 1.5 / 12, angle
        patch = twins.sample(image, frame, np.arange(20) - 9.5, np.arange(12) - 5.5) / 64
        outputs = twins.net(layers, twins.describe(patch))
        cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        points = [x, y] + outputs[[[2, 3], [7, 8]]] * [width, height] / 10 @ [[cos, -sin], [sin, cos]]
        assert row[LOG_ODDS] == pytest.approx(outputs[:2].max(), abs=0.03 * slack)
        assert row[LOG_ODDS] == pytest.approx(outputs[int(row[LABEL])], abs=0.03 * slack)
        assert row[[X, Y, KEYPOINTS, KEYPOINTS + 1]] == pytest.approx(points.ravel(), abs=0.2 * slack)
        assert row[[WIDTH, HEIGHT]] == pytest.approx([width, height] * np.exp(outputs[4:6] / 10), abs=0.2 * slack)
        assert row[ANGLE] == pytest.approx(angle + 15 * outputs[6], abs=0.5 * slack)


@given(seeds, st.integers(1, 12))
def test_bytes_cannot_overflow_their_sums(seed, side):
    """Every input is at its ceiling, and each channel's weights share a sign."""
    rng = np.random.default_rng(seed)
    bright = Layer(np.zeros((13 - side, 13 - side, 2, 16)), np.full(16, 9.0), ceiling=2.0)
    weights = rng.uniform(0, 1, (side, side, 16, 6)) ** rng.uniform(0, 3) * rng.choice([-1, 1], 6) / (8 * side**2)
    net = compile_verifier(Verifier((12, 12), 1.0, (bright, Layer(weights, np.zeros(6))), 0), 1)
    found = verify(net, Pyramid(picture(rng)), np.ones((1, KEYPOINTS), np.float32), 0)
    assert found[0, LOG_ODDS] == pytest.approx(2 * weights[..., 0].sum(), rel=0.05)


@pytest.mark.parametrize("ceiling", [0.0, 0.01, 100.0])
@pytest.mark.parametrize("bias", [-1.0, 8.0, -100.0])
def test_a_bias_comes_through_exactly(ceiling, bias):
    layers = Layer(np.zeros((8, 8, 2, 16)), np.zeros(16), 1, ceiling), Layer(np.zeros((1, 1, 16, 6)), np.full(6, bias))
    net, image = compile_verifier(Verifier((8, 8), 1.0, layers, 0), 1), np.zeros((9, 9), np.uint8)
    assert verify(net, Pyramid(image), np.ones((1, KEYPOINTS), np.float32), 0)[0, LOG_ODDS] == bias


@given(seeds, st.integers(0, 80), st.sampled_from([(0.3, -np.inf), (0.6, np.inf), (0.6, 1.0)]))
def test_suppression(seed, count, limits):
    rng = np.random.default_rng(seed)
    rows = rng.uniform([0, 0, 20, 20, 0, -4, 0, 0], [*rng.uniform(0, 200, 2), 60, 60, 0, 4, 2, 0], (count, 8))
    rows[:, LABEL] //= 1
    rows = rows.astype(np.float32)
    assert suppress(rows, -2, *limits) == pytest.approx(twins.suppress(rows, -2, *limits), abs=1e-3)


@given(seeds, st.booleans())
def test_results(seed, rotated):
    rng = np.random.default_rng(seed)
    rows = rng.uniform([0, 0, 5, 5, -400, -4, 0, 0, 0, 0], [99, 79, 60, 60, 400, 4, 1, 0, 99, 99], (40, 10))
    rows = rows.astype(np.float32)
    rows[:, LABEL] = rng.integers(3, size=40)
    scores, sizes = 1 / (1 + np.exp(1 - 2 * rows[:, LOG_ODDS])), np.sqrt(rows[:, WIDTH] * rows[:, HEIGHT])
    boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
    angles = (rows[:, ANGLE] + 180) % 360 - 180
    expected = (
        boxes if rotated else boxes.clip(0, [100, 80] * 2),
        scores,
        rows[:, LABEL],
        rows[:, None, 8:],
        angles * rotated,
    )
    for column, wanted in zip(results(rows, (2, -1), 0.3, (15.0, 45.0), (100, 80), rotated), expected, strict=True):
        assert column == pytest.approx(wanted[(scores >= 0.3) & (sizes >= 15) & (sizes <= 45)], abs=1e-3)
