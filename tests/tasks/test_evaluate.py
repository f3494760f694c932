import json
import sys

import numpy as np
import pytest
from fakes import Rectangles, picture
from PIL import Image

from gradet.errors import GradetError, LabelError
from gradet.labels import LabelledImage
from gradet.tasks.evaluate import evaluate
from gradet.tasks.evaluate.judging import confusion_matrix, false_alarms, judge, misses, wrong_classes

BOX = (10, 10, 40, 40)


@pytest.fixture
def labels(tmp_path):
    """By falling score: a hit, a false alarm, a hit under the threshold, and an object that is never seen."""
    picture(tmp_path / "hit.png", red=BOX)
    picture(tmp_path / "alarm.png", red=BOX, brightness=200)
    picture(tmp_path / "faint.png", red=BOX, brightness=60)
    picture(tmp_path / "unseen.png")
    rows = [f"{name}.png,Red,10,10,40,40" for name in ("hit", "faint", "unseen")]
    (tmp_path / "a.csv").write_text("\n".join(["file,label,xmin,ymin,xmax,ymax", *rows, "alarm.png,green,0,0,9,9"]))
    return tmp_path / "a.csv"


def test_figures_are_those_worked_by_hand(labels):
    result = evaluate(Rectangles(), labels)
    red = result.classes["red"]
    assert (red.objects, red.hits, red.false_alarms, red.precision, red.f1) == (3, 1, 1, 0.5, 0.4)
    assert (red.recall_at(0.1), red.recall_at(0.25)) == (1 / 3, 2 / 3)
    assert result.ap == red.ap == pytest.approx((34 + 33 * 2 / 3) / 101)
    assert result.to_dict()["classes"]["blue"]["ap"] is None
    assert "0.554" in str(result) and "does not know green" in str(result)
    assert evaluate(Rectangles(), labels, threshold=0.1).classes["red"].hits == 2


def test_the_worst_mistakes_come_first(labels):
    pictures = evaluate(Rectangles(), labels).pictures
    assert [mistake.picture.truth.path.stem for mistake in misses(pictures) + false_alarms(pictures)] == [
        "unseen",
        "faint",
        "alarm",
    ]


def test_a_wrong_class_is_told_from_a_miss_and_from_a_false_alarm(labels, tmp_path):
    picture(tmp_path / "wrong.png", blue=BOX)
    picture(tmp_path / "timid.png", blue=BOX, brightness=60)
    picture(tmp_path / "beside.png", blue=(30, 10, 60, 40))
    rows = [f"\n{name}.png,Red,10,10,40,40" for name in ("wrong", "timid", "beside")]
    labels.write_text(labels.read_text() + "".join(rows))
    result = evaluate(Rectangles(), labels)
    figures = result.to_dict()
    assert figures["confusion"] == {"classes": ["red", "blue"], "matrix": [[1, 1, 4], [0, 0, 0], [1, 1, 0]]}
    assert [figures["mean"][name] for name in ("hits", "wrong_class", "missed", "false_alarms")] == [1, 1, 4, 3]
    assert str(result).splitlines()[1].split()[-3:] == ["4", "1", "1"] and "red as blue (1)" in str(result)
    groups = (kind(result.pictures) for kind in (misses, wrong_classes, false_alarms))
    assert [sorted(mistake.picture.truth.path.stem for mistake in group) for group in groups] == [
        ["beside", "faint", "timid", "unseen"],
        ["wrong"],
        ["alarm", "beside"],
    ]


@pytest.mark.parametrize(
    ("detected", "exhaustive", "ignored", "expected"),
    [
        ([1, 0], True, False, {(0, 0): 1, (3, 1): 1}),  # the right class counts, even with the lower score
        ([2, 1], True, False, {(0, 2): 1, (3, 1): 1}),  # an object has one wrong class at most
        ([2, 1], False, False, {(0, 2): 1}),  # a crop can have a wrong class, but no false alarm
        ([2, 0], True, True, {(3, 2): 1}),  # an ignored box is no object
    ],
)
def test_each_object_is_counted_once(detected, exhaustive, ignored, expected):
    boxes = np.array([BOX, BOX], float)
    truth = LabelledImage("a", boxes[:1], np.zeros(1, int), np.array([ignored]), np.empty((1, 0, 2)), exhaustive)
    matrix = confusion_matrix([judge(truth, boxes, np.array([0.9, 0.8]), np.array(detected), 0.5)], 3)
    assert {place: count for place, count in np.ndenumerate(matrix) if count} == expected


def test_notes_tell_of_misses_that_are_too_small_or_framed_differently(labels):
    assert "misses" not in str(evaluate(Rectangles(), labels))
    assert "2 of the misses are under 32 px" in str(evaluate(Rectangles(), labels, effort="fast"))
    assert "2 of the misses are under 40 px" in str(evaluate(Rectangles(), labels, min_size=40))
    picture(labels.with_name("unseen.png"), red=(10, 10, 40, 20))
    assert "1 of the misses were found but framed differently" in str(evaluate(Rectangles(), labels))


def test_the_report_is_written(labels, tmp_path, monkeypatch):
    result = evaluate(Rectangles(), labels)
    result.save(tmp_path / "report")
    assert json.loads((tmp_path / "report" / "figures.json").read_text())["mean"]["hits"] == 1
    assert (np.asarray(Image.open(tmp_path / "report" / "mistakes.png")) == (200, 0, 0)).all(axis=2).sum() > 1000
    assert np.asarray(Image.open(tmp_path / "report" / "recall.png")).std() > 10
    assert np.asarray(Image.open(tmp_path / "report" / "confusion.png")).std() > 10
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(GradetError, match=r"gradet\[report\]"):
        result.plot(tmp_path / "plot.png")


def test_labels_of_other_classes_are_refused_and_unnamed_ones_accepted(labels, tmp_path):
    with pytest.raises(LabelError, match=r"\(Red, green\) are not the model's \(face\)"):
        evaluate(Rectangles(("face",)), labels)
    (tmp_path / "info.dat").write_text("hit.png 1 10 10 30 30")
    assert evaluate(Rectangles(("face",)), tmp_path / "info.dat").ap == pytest.approx(1)
