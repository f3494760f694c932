"""The two papers' learners, from pictures on disk to detections."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

import gradet
from gradet.boxes import overlaps
from gradet.labels import read_labels
from gradet.learn.data.clutter import clutter
from gradet.learn.data.examples import gather
from gradet.learn.data.registration import register
from gradet.learn.graded import hierarchy
from gradet.learn.graded.edges import registered_maps
from gradet.learn.graded.ranking import learn_ranking
from gradet.learn.progress import Progress
from gradet.learn.ratio import figure, learner, match_vectors
from gradet.learn.ratio.correlation import add_significance, invariants
from gradet.model.template import Region, Relation, find_cycle, relations_of

METHODS = pytest.mark.parametrize("method", ["graded", "ratio"])


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(hierarchy, "WINDOWS", 1024)
    monkeypatch.setattr(hierarchy, "TIERS", tuple(tier._replace(n=tier.n // 3, largest=4) for tier in hierarchy.TIERS))
    monkeypatch.setattr(learner, "WINDOWS", 1000)
    monkeypatch.setattr(learner, "MINED_PIXELS", 2e6)


def sign(name, size):
    picture = Image.new("L", (96, 96), 220)
    draw = ImageDraw.Draw(picture)
    draw.rectangle((4, 4, 91, 91), None, 30, 8)
    if name == "ring":
        draw.ellipse((22, 22, 73, 73), None, 30, 10)
    else:
        draw.rectangle((42, 22, 53, 73), 30)
        draw.rectangle((22, 42, 73, 53), 30)
    return picture.resize((size, size), Image.Resampling.LANCZOS)


def scene(rng):
    """A ring and a cross on clutter, and their boxes."""
    picture, boxes = Image.fromarray(clutter(rng)), {}
    for column, name in enumerate(rng.permutation(["cross", "ring"]).tolist()):
        size, (x, y) = int(rng.integers(36, 80)), rng.integers(5, (45, 170)).tolist()
        picture.paste(sign(name, size), (x + 128 * column, y))
        boxes[name] = x + 128 * column, y, size, size
    return picture, boxes


def labelled(folder, pictures):
    """A COCO file for (picture, {class: box}, keypoints) triples."""
    names = sorted(pictures[0][1])
    categories = [{"id": number, "name": name, "keypoints": list("abc")} for number, name in enumerate(names)]
    document = {"images": [], "annotations": [], "categories": categories}
    for number, (picture, boxes, points) in enumerate(pictures):
        picture.save(folder / f"{number}.png")
        document["images"].append({"id": number, "file_name": f"{number}.png"})
        for name, box in boxes.items():
            keypoints = [value for point in points for value in (*point, 2)]
            row = {"image_id": number, "category_id": names.index(name), "bbox": box, "keypoints": keypoints}
            document["annotations"].append(row)
    (folder / "labels.json").write_text(json.dumps(document))
    return folder / "labels.json"


def outcomes(detector, names, rng):
    """How many of these signs are found in five new scenes, and how many detections overlap no sign."""
    hits = alarms = 0
    for picture, boxes in (scene(rng) for _ in range(5)):
        found = detector.detect(picture)
        shared = overlaps(found.xyxy, np.array([(x, y, x + w, y + h) for x, y, w, h in boxes.values()]))
        hits += sum((shared[found.labels == name, list(boxes).index(name)] > 0.6).any() for name in names)
        alarms += (shared.max(1) == 0).sum()
    return hits, alarms


@METHODS
def test_two_classes_from_labelled_pictures_saved_and_loaded(method, tmp_path):
    rng = np.random.default_rng(0)
    gradet.train(labelled(tmp_path, [(*scene(rng), ()) for _ in range(8)]), method).save(tmp_path / "signs.gradet")
    detector = gradet.load(tmp_path / "signs.gradet")
    assert (detector.model.method, detector.model.verifiers) == (method, ())
    hits, alarms = np.mean([outcomes(detector, ["cross", "ring"], rng) for _ in range(4)], axis=0)
    assert hits >= 9 and alarms <= 2
    for root in detector.model.cells:
        if method == "graded":
            assert [cell.stride for cell in root.walk()].count(4) == 15
            assert [cell.stride for cell in root.walk() if not cell.children] == [2] * 8
        else:
            assert not find_cycle(relation[:2] for relation in relations_of(detector.model, root))
    if method == "ratio":
        picture, boxes = scene(rng)
        x, y, size, _ = boxes["ring"]
        own, other = (
            match_vectors(detector, picture, [(x, y, x + size, y + size)], name) for name in ("ring", "cross")
        )
        assert own.mean() > 0.85 > other.mean()


@pytest.mark.parametrize(
    ("method", "verify", "name", "nets"),
    [("boosted", False, "boosted", 0), ("graded", True, "verified graded", 3), ("ratio", True, "verified ratio", 3)],
)
def test_any_sieve_with_or_without_the_nets(method, verify, name, nets, tmp_path):
    rng = np.random.default_rng(0)
    labels = labelled(tmp_path, [(*scene(rng), ()) for _ in range(8)])
    gradet.train(labels, method, verify=verify, effort="fast").save(tmp_path / "signs.gradet")
    detector = gradet.load(tmp_path / "signs.gradet")
    assert (detector.model.method, len(detector.model.verifiers)) == (name, nets)
    hits, alarms = outcomes(detector, ["cross", "ring"], rng)
    assert hits >= 9 and alarms <= 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "verified", "verify": False}, "always has nets"),
        ({"method": "ratio", "rotation": 90}, "when you detect"),
        ({"verify": "yes"}, "verify must be"),
    ],
)
def test_choices_that_cannot_be_met_are_refused(options, message):
    with pytest.raises(gradet.GradetError, match=message):
        gradet.train("unread.json", **options)


@METHODS
def test_a_folder_of_crops_is_enough(method, tmp_path):
    (tmp_path / "ring").mkdir()
    for size in range(40, 60, 4):
        sign("ring", size).save(tmp_path / "ring" / f"{size}.png")
    hits, alarms = outcomes(gradet.train(tmp_path / "ring", method), ["ring"], np.random.default_rng(1))
    assert hits >= 4 and alarms <= 2


@METHODS
def test_blank_examples_are_refused(method, tmp_path):
    (tmp_path / "blank").mkdir()
    Image.new("L", (40, 40), 128).save(tmp_path / "blank" / "0.png")
    with pytest.raises(gradet.LabelError, match="blank"):
        gradet.train(tmp_path / "blank", method)


def test_a_triangle_of_keypoints_registers_what_the_box_does_not(tmp_path):
    """The same box frames three dots that are shifted, turned and sheared."""
    rng, pictures = np.random.default_rng(0), []
    for _ in range(7):
        points = np.array([(-10, -8), (10, -8), (0, 10)]) @ (np.eye(2) + rng.normal(0, 0.1, (2, 2))) + rng.normal(
            40, 3, 2
        )
        dots = np.exp(-((np.indices((80, 80)).T[:, :, None] + 0.5 - points) ** 2).sum(3) / 8).sum(2)
        pictures.append((Image.fromarray(np.uint8(255 * (dots > 0.5))), {"dots": (20, 20, 40, 40)}, points.tolist()))
    examples = gather(read_labels(labelled(tmp_path, pictures)), [], rng, Progress())
    reference, every = register(examples, np.arange(7), 40), np.arange(7)

    def centres(pose, mirrored=False):
        placements = reference.place(every, np.tile(pose, (7, 1)), np.full(7, mirrored))
        maps = registered_maps(examples, every, placements, None, (60, 60)).any(1)
        dots = (np.s_[:30, :30], np.s_[:30, 30:], np.s_[30:, :])
        return np.array([[np.argwhere(one[dot]).mean(0)[::-1] for dot in dots] for one in maps])

    upright = centres([0, 0, 0, 0, 0])
    assert upright.std(0).max() < 0.6
    assert (centres([2, -1, 0, 0, 0]) - upright).mean((0, 1)) == pytest.approx([2, -1], abs=0.3)
    assert (centres([0, 0, 0, 15, 0]) - upright).mean(0)[1, 1] < -1.5  # anticlockwise, so the right dot rises
    assert centres([0, 0, 0, 0, 0], True).mean(0)[0, 0] == pytest.approx(29 - upright.mean(0)[1, 0], abs=0.5)


def test_loose_crops_are_registered_to_each_other(tmp_path):
    """Each crop shows the ring at another place and size, and in another light."""
    rng, corners = np.random.default_rng(0), []
    (tmp_path / "ring").mkdir()
    for number in range(20):
        size, picture = int(rng.integers(60, 73)), Image.new("L", (80, 80), 128)
        corner = (80 - size) // 2 + rng.integers(-4, 5, 2)
        picture.paste(sign("ring", size), tuple(corner.tolist()))
        Image.fromarray(np.uint8(picture * rng.uniform(0.3, 1, 1))).save(tmp_path / "ring" / f"{number:02}.png")
        corners.append(np.column_stack([corner, corner + size]))
    examples = gather(read_labels(tmp_path / "ring"), [], rng, Progress())
    maps = register(examples, np.arange(20), 80).maps
    in_chips = np.array(corners) * examples.boxes[0, 2] / 80
    registered = np.linalg.solve(maps[:, :, :2], in_chips - maps[:, :, 2:])
    assert np.std(corners, 0).min() > 2 and registered.std(0).max() < 0.7
    assert registered.mean(0) + 40 == pytest.approx(np.mean(corners, 0), abs=0.5)


def test_ranking_prefers_the_object_to_a_texture_with_every_edge():
    rng = np.random.default_rng(0)
    objects = rng.random((60, 500)) < np.repeat([0.8, 0.1], [20, 40])[:, None]
    tests, weights, (slope, intercept) = learn_ranking(objects, rng.random((60, 500)) < 0.2)
    assert ((weights > 0) == (tests < 20)).all()
    assert slope * weights.sum() + intercept < 0 < slope * np.quantile(weights @ objects[tests], 0.05) + intercept


def test_only_invariants_survive_and_they_segment_the_figure():
    rng = np.random.default_rng(0)
    objects, background = rng.random((2, 400, 6)) < 0.5
    objects[:, [1, 4, 5]] = background[:, 5] = True  # the last holds everywhere, so it tells nothing
    objects[:, 2] |= rng.random(400) < 0.5
    assert sorted(invariants(objects, background, 1.0)) == [1, 4]
    assert invariants(objects, background, 0.5)[2:].tolist() == [2]
    assert figure([Relation(Region(0, 0, 1, 2), Region(1, 0, 1, 1), 3)], (3, 2)).tolist() == [[3, 3, 0], [3, 0, 0]]


def test_significance_never_closes_a_cycle():
    rng, (a, b, c) = np.random.default_rng(0), (Region(x, 0, 1, 1) for x in range(3))
    weights = np.zeros(3, int)
    relations = [Relation(a, b), Relation(b, c), Relation(c, a)]
    add_significance(rng, relations, weights, rng.random((500, 3)) < 0.65, rng.random((500, 3)) < 0.3, 40)
    assert (weights.sum(), np.count_nonzero(weights)) == (40, 2)
