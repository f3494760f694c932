"""Sinha's section 3: how many of a face's ordinal relations hold as the light moves, on Yale B."""

import common
import numpy as np

import gradet
from gradet.images import find_images
from gradet.learn.ratio import match_vectors
from gradet.model.template import relations_of, template_model

PICTURE = 84, 96
BOX = np.array([-7, -29, 91, 114])  # puts face-ratio's eyes and mouth on those of the aligned crops


def main() -> None:
    given = common.arguments(__doc__)
    model = gradet.load("face-ratio").model
    cell = model.cells[0]
    corner = np.floor_divide(cell.window, 2) + cell.shift - np.divide(cell.box, 2)

    def visible(region: tuple[int, ...]) -> bool:
        edges = BOX[:2] + (np.cumsum(np.reshape(region, (2, 2)), 0) - corner) * (BOX[2:] - BOX[:2]) / cell.box
        return (edges[0] >= 0).all() and (edges[1] <= PICTURE).all()

    # The crops lack forehead, hair and chin. With no margin, a relation is purely ordinal, as in the paper.
    relations = [one._replace(margin=0.0) for one in relations_of(model, cell) if all(map(visible, one[:2]))]
    detector = gradet.Detector(template_model("face", relations, (*corner, *cell.box), 0, (1, 0)))
    held: dict[tuple[int, int], list[np.ndarray]] = {}
    for path in find_images(given.data / "yale-b"):
        light = int(path.stem[-8:-4]), int(path.stem[-3:])
        held.setdefault(light, []).append(match_vectors(detector, path, [BOX])[0])
    (azimuth, elevation), shares = np.array(list(held)).T, 100 * np.array([np.mean(some) for some in held.values()])

    front = abs(azimuth) <= 35
    print(f"{len(relations)} relations. Share that hold, by the light's place:")
    for name, lights in {
        "front, level (within 15°)": front & (abs(elevation) <= 15),
        "front, 20° to 45° above": front & (elevation >= 20) & (elevation <= 45),
        "front, 65° to 90° above": front & (elevation > 45),
        "front, 20° below": front & (elevation == -20),
        "front, 35° to 40° below": front & (elevation < -20),
        "side, 50° to 85°": ~front & (abs(azimuth) < 90),
        "behind": abs(azimuth) > 90,
    }.items():
        print(f"  {name}: {shares[lights].mean():.0f}%")
    figure, (left, right) = common.panels(2)
    figure.colorbar(left.scatter(azimuth, elevation, 70, shares), label="% of relations holding")
    left.set(xlabel="azimuth of the light, degrees", ylabel="elevation, degrees")
    right.plot(elevation[front], shares[front], "o")
    right.axhline(50, color="k", linestyle=":")
    right.set(xlabel="elevation of lights within 35° of the front", ylabel="% holding (dotted: chance)", ylim=(30, 100))
    common.save(figure, given.figures, "ratio-light")


if __name__ == "__main__":
    main()
