import os

import numpy as np
import pytest
from studios import SIGNS, scene

import gradet
from gradet.boxes import overlaps
from gradet.labels.entries import Box
from gradet.studio.background import Worker
from gradet.studio.committee import Committee
from gradet.studio.edits import Edit, Sheet
from gradet.studio.folder import Folder
from gradet.studio.quality import Quality
from gradet.studio.store import Store
from gradet.studio.teacher import Teacher

BOXES = tuple(Box(tuple(xyxy), "sign") for xyxy in SIGNS)


def teacher_of(folder):
    return Teacher(Store(Folder(folder)))


def finds_all(proposals, boxes=SIGNS):
    sure = np.array([box.xyxy for box in proposals if box.score >= 0.5])
    return len(sure) == len(boxes) and overlaps(np.array(boxes), sure).max(axis=1).min() > 0.7


def test_the_first_box_brings_proposals_which_are_not_stored(photos):
    teacher = teacher_of(photos)
    assert teacher.propose("a.png") == []
    teacher.apply([Edit("a.png", BOXES[:1])])
    assert finds_all(teacher.propose("a.png")) and finds_all(teacher.propose("b.png"))
    assert teacher_of(photos).store.sheets == {"a.png": Sheet(BOXES[:1])}
    assert not teacher.is_due(idle=True)


def test_proposals_in_a_large_turned_photo_are_in_its_upright_pixels(tmp_path):
    picture = scene().resize((4000, 2400)).rotate(90, expand=True)
    (exif := picture.getexif())[0x0112] = 6
    picture.save(tmp_path / "large.jpg", exif=exif)
    teacher, boxes = teacher_of(tmp_path), 10 * np.array(SIGNS)
    teacher.apply([Edit("large.jpg", (Box(tuple(boxes[0]), "sign"),))])
    assert finds_all(teacher.propose("large.jpg"), boxes)


def test_it_trains_on_confirmed_pictures_alone_and_passes_over_a_damaged_one(photos):
    teacher, given = teacher_of(photos), []
    teacher.apply([Edit("a.png", BOXES, confirmed=True), Edit("c.png", BOXES, confirmed=True), Edit("b.png", BOXES)])
    (photos / "c.png").write_bytes((photos / "c.png").read_bytes()[:2000])

    def train(dataset):
        given[:] = [(image.path.name, image.read().shape) for image in dataset.images]
        return gradet.load("face")

    assert teacher.is_due() and teacher.learn(train) and not teacher.is_due(idle=True)
    assert given == [("a.png", (240, 400, 3))]
    assert "c.png is truncated" in teacher.notes[0]
    teacher.apply([Edit("a.png", confirmed=False)])
    assert teacher.is_due() and teacher.learn(train) is None


def test_the_most_doubtful_picture_is_offered_first(photos):
    class Doubting:
        classes, model = ("sign",), gradet.load("face").model

        def detect(self, pixels, *sizes, **options):
            return gradet.Detections([SIGNS[0]], [0.5 if np.array_equal(pixels, doubtful) else 0.99], ["sign"])

    for seed, name in ((2, "c.png"), (3, "d.png")):
        teacher, doubtful = teacher_of(photos), np.asarray(scene(seed))
        teacher.apply([Edit("a.png", BOXES, confirmed=True)])
        teacher.learned = Committee((Doubting(),), teacher.store.confirmed(), 64)
        while teacher.scan():
            pass
        assert teacher.upcoming()[0] == name and len(teacher.upcoming()) == 3


def test_quality_is_that_of_the_proposals_before_they_were_corrected(photos):
    teacher, missed = teacher_of(photos), Box((120, 150, 180, 210), "sign")
    teacher.apply([Edit("a.png", BOXES[:1])])
    teacher.propose("a.png")
    teacher.apply([Edit("a.png", confirmed=True)])
    assert teacher.quality.summary(teacher.store.sheets) is None  # its own boxes were the templates
    teacher.propose("b.png")
    teacher.apply([Edit("b.png", (*BOXES[:2], missed))])
    teacher.propose("b.png")
    teacher.apply([Edit("b.png", confirmed=True)])
    summary = Quality(teacher.folder).summary(teacher.store.sheets)
    assert [summary[key] for key in ("pictures", "objects", "hits", "alarms")] == [1, 3, 2, 1]


@pytest.mark.parametrize(("hits", "levelled"), [([2] * 30, True), ([2] * 20 + [3] * 10, False), ([2] * 12, False)])
def test_it_says_when_labels_have_stopped_helping(photos, hits, levelled):
    quality = Quality(Folder(photos))
    for number, count in enumerate(hits):
        quality.record(str(number), [box._replace(score=0.9) for box in BOXES[:count]])
    assert quality.summary({str(number): Sheet(BOXES, True) for number in range(len(hits))})["levelled"] is levelled


def test_the_threshold_rises_above_false_alarms(photos):
    quality, sheets = Quality(Folder(photos)), {str(number): Sheet(BOXES[:1], True) for number in range(10)}
    assert quality.threshold(sheets) < 0.5
    for name in sheets:
        quality.record(name, [BOXES[0]._replace(score=0.9), BOXES[1]._replace(score=0.62)])
    assert 0.62 < quality.threshold(sheets) <= 0.9


def test_a_worker_that_dies_is_explained_and_replaced():
    worker = Worker()
    with pytest.raises(gradet.GradetError, match="process was ended"):
        worker.call(os._exit, 1)
    assert worker.call(os.getpid) != os.getpid()
    with pytest.raises(gradet.GradetError, match="No such file"):
        worker.call(os.stat, "absent")
    worker.rest()


def test_models_vote_until_their_labels_change():
    def model(*rows):
        class Fixed:
            classes, model = ("sign",), gradet.load("face").model

            def detect(self, *given, **options):
                return gradet.Detections([row[0] for row in rows], [row[1] for row in rows], ["sign"] * len(rows))

        return Fixed()

    sheets, part = {"a.png": Sheet(BOXES, True)}, [50, 60, 70, 80]
    earlier = Committee((model(([44, 50, 108, 114], 0.8), (SIGNS[1], 0.8)),), sheets, 64)
    latest = Committee((model((SIGNS[0], 0.8), (part, 0.7)),), sheets | {"b.png": Sheet((), True)}, 64)
    agreed, lone = latest.joined(earlier).vote(np.zeros((9, 9)))
    assert (agreed.xyxy, agreed.score) == (pytest.approx((41, 50, 105, 114)), pytest.approx(0.8))
    assert lone.xyxy == pytest.approx(SIGNS[1]) and lone.score < 0.1
    corrected = Committee(latest.detectors, {"a.png": Sheet(BOXES[:1], True)}, 64)
    assert corrected.joined(earlier).detectors == latest.detectors
