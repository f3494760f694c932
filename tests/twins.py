"""Slow, obvious twins of the kernels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gradet.model import EdgePlane


def octaves(image, count):
    """(H, W, 3) integers for each octave, 64 to a grey level."""
    levels = [np.dstack([image] * 3 if image.ndim == 2 else [image]).astype(int) * 64]
    while len(levels) < count:
        above = levels[-1]
        ys, xs = (np.minimum(np.arange(2 * max((n + 1) // 2, 2)), n - 1) for n in above.shape[:2])
        even = above[ys][:, xs]
        levels.append((even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2]) // 4)
    return levels


def luma(colour):
    return colour @ [2, 5, 1] // 8


def sample(image, frame, us, vs, grey=False):
    """Bilinear samples at level coordinates us × vs, from the octave that suits the step."""
    x, y, across, down, angle = frame
    octave = max(int(np.floor(np.log2(max(abs(across), down) / 0.8))), 0)
    pixels = octaves(image, octave + 1)[-1]
    pixels = luma(pixels)[..., None] if grey else pixels
    u, v = np.meshgrid(us * across, vs * down)
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    height, width = pixels.shape[:2]
    xs = ((x + u * cos + v * sin) / 2**octave - 0.5).clip(0, width - 1)
    ys = ((y + v * cos - u * sin) / 2**octave - 0.5).clip(0, height - 1)
    x0, y0 = np.minimum(xs.astype(int), width - 2), np.minimum(ys.astype(int), height - 2)
    fx, fy = (xs - x0)[..., None], (ys - y0)[..., None]
    upper, lower = ((1 - fx) * pixels[row, x0] + fx * pixels[row, x0 + 1] for row in (y0, y0 + 1))
    return (1 - fy) * upper + fy * lower


def _at(image, dx, dy):
    return np.roll(image, (-dy, -dx), (0, 1))


def _mean(image, size):
    for (dx, dy), count in (((0, 1), size[1]), ((1, 0), size[0])):
        image = sum(_at(image, i * dx, i * dy) for i in range(count)) * -(-(2**18) // count) >> 18
    return image


def plane(grey, kind):
    """One kind of test at every position. It wraps around, so only the interior means anything."""
    grey = grey.astype(int)
    if isinstance(kind, EdgePlane):
        dx, dy = kind.direction
        dark = _at(grey, dx, dy)
        steps = {(1, 0), (-1, 0), (0, 1), (0, -1)}
        others = [abs(grey - _at(grey, x, y)) for x, y in steps - {(dx, dy)}]
        others += [abs(dark - _at(dark, x, y)) for x, y in steps - {(-dx, -dy)}]
        holds = (grey > dark) & (sum(grey - dark > other for other in others) >= kind.beats)
    else:
        change = (abs(grey - _at(grey, 1, 0)) + abs(grey - _at(grey, 0, 1))) // 8
        columns = sum(_at(change, 0, i) for i in range(8)) // 4
        contrast = sum(_at(columns, i, 0) for i in range(8))
        ends = zip(kind.displacement, kind.brighter, kind.darker, strict=True)
        corner = [(min(d, 0) + max(a, d + b) - 8) // 2 for d, a, b in ends]
        margin = _at(contrast, *corner) * round(kind.margin * 16384) >> 16
        holds = _mean(grey, kind.brighter) - _at(_mean(grey, kind.darker), *kind.displacement) > margin
    return np.any([_at(holds, x, y) for x in range(kind.floating[0]) for y in range(kind.floating[1])], axis=0)


def sieve(model, grey, origin, octaves_up=0.0):
    """{(cell's number, anchor x, anchor y): count} for each leaf that passes. Anchors count from pixel `origin`."""
    planes = [plane(grey, kind) for kind in model.planes]
    numbers = {id(cell): number for number, cell in enumerate(model.walk())}
    ys, xs = np.indices(grey.shape) - np.array(origin[::-1])[:, None, None]
    found = {}

    def run(cell, allowed):
        alive = allowed & (xs % cell.stride == cell.phase[0]) & (ys % cell.stride == cell.phase[1])
        count = 0
        for stage in cell.stages:
            count = count * stage.cumulative
            for tests, weight in zip(stage.arrangements, stage.weights.tolist(), strict=True):
                bits = [
                    _at(planes[p], x - cell.window[0] // 2, y - cell.window[1] // 2) ^ bool(negated)
                    for p, x, y, negated in tests.tolist()
                ]
                count = count + weight * np.all(bits, axis=0)
            alive &= count >= stage.threshold - int(stage.leniency * octaves_up + 0.5)
        for child in cell.children:
            run(child, np.any([_at(alive, -x, -y) for x in range(cell.stride) for y in range(cell.stride)], axis=0))
        if not cell.children:
            found.update(
                {(numbers[id(cell)], x, y): c for x, y, c in zip(xs[alive], ys[alive], count[alive], strict=True)}
            )

    for root in model.cells:
        run(root, True)
    return found


def logarithm(values):
    """To base 2, in straight lines between the powers."""
    mantissa, exponent = np.frexp(values)
    return exponent + 2 * mantissa - 2


def describe(patch):
    """(H, W, 3) grey levels to the net's six channels."""
    red, green, blue = np.moveaxis(patch, 2, 0)
    bright = patch @ [2 / 8, 5 / 8, 1 / 8]
    floor = 0.1 * bright.mean() + 0.5
    log = logarithm((bright + floor) / (bright.mean() + floor))
    flat = np.concatenate([log.ravel(), log[-1]])
    across, down = flat[1 : log.size + 1].reshape(log.shape) - log, flat[log.shape[1] :].reshape(log.shape) - log
    steepness = abs(across) + abs(down)
    knee = 1.5 * 2 ** logarithm(steepness + 0.4 / (bright.mean() + floor)).mean()
    return np.dstack(
        [
            (bright - bright.mean()) / np.sqrt(bright.var() + 0.05),
            (log - log.mean()) / np.sqrt(log.var() + 0.1 / (bright.mean() + floor) ** 2),
            2 * (red - green) / (bright + 3 * floor),
            2 * (blue - green) / (bright + 3 * floor),
            3 * across / (steepness + knee),
            3 * down / (steepness + knee),
        ]
    )


def net(layers, values):
    """The outputs for one (H, W, channels) input."""
    values = values[..., : layers[0].weights.shape[2]]
    for index, layer in enumerate(layers):
        windows = sliding_window_view(values, layer.weights.shape[:2], (0, 1))[:: layer.stride, :: layer.stride]
        values = np.einsum("yxcij,ijco->yxo", windows, layer.weights.astype(float)) + layer.bias
        values = values if index == len(layers) - 1 else values.clip(0, layer.ceiling or None)
    return values[0, 0]


def suppress(rows, floor, usual_overlap, sure):
    """For upright rows of x, y, width, height, angle, log-odds and label."""
    left, kept = sorted((row for row in rows.astype(float) if row[5] >= floor), key=lambda row: -row[5]), []
    while left:
        best, rest, alike = left[0], [], [left[0]]
        overlap, inside = (0.3, 0.75) if best[5] >= sure else (usual_overlap, 1.0)
        for row in left[1:]:
            high = np.minimum(best[:2] + best[2:4] / 2, row[:2] + row[2:4] / 2)
            shared = (high - np.maximum(best[:2] - best[2:4] / 2, row[:2] - row[2:4] / 2)).clip(0).prod()
            areas = best[2:4].prod(), row[2:4].prod()
            agreement, same = shared / (sum(areas) - shared), best[6] == row[6]
            near = abs(row[:2] - best[:2]).max() <= 1.25 * best[2:4].max()
            part = shared > inside * 1.0001 * areas[1]
            if not near or not (agreement > max(0.55, overlap) or (same and (agreement > overlap or part))):
                rest.append(row)
            elif same and agreement > 0.55:
                alike.append(row)
        box = np.average([row[:5] for row in alike], 0, [np.exp(row[5] / 2) for row in alike])
        kept.append([*box, *best[5:]])
        left = rest
    return np.reshape(kept, (-1, rows.shape[1]))
