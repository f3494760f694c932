import clips
import numpy as np
import pytest

import gradet
from gradet.engine import search, tiles
from gradet.engine.scan import scan
from gradet.tasks.sweep import _Blocks, sweep


@pytest.mark.parametrize("rotation", [0, 70])
def test_any_split_into_blocks_gives_the_candidates_of_the_whole_search(rotation, faces, astronaut):
    engine = faces.engine("best")
    scope = engine.scope(512, 512, 12, None, rotation)
    pyramid = engine.pyramid(astronaut, scope)
    blocks = _Blocks(engine, whole := engine.tiles(pyramid, scope), pyramid)
    some = np.random.default_rng(0).random(len(blocks.bands)) < 0.7
    expected, *parts = (
        scan(engine.program, pyramid, each, engine.strict_step)
        for each in (whole, blocks.tiles(some), blocks.tiles(~some))
    )
    assert len(expected) > 100 and sorted(np.vstack(parts).tolist()) == sorted(expected.tolist())


@pytest.mark.parametrize(("brightness", "lamp"), [(0, 0), (150, 150), (0, 255)])
def test_a_faint_face_is_found_in_the_frame_in_which_it_appears(brightness, lamp, faces, astronaut):
    frames = np.full((4, 640, 960, 3), 140, np.uint8)
    frames[3, 300:350, 500:543] = clips.head(astronaut).reduce(2)
    frames = frames // 40 + brightness
    frames[:, :100, :100] = lamp
    found = [each.detections for each in gradet.detect_video(faces, frames, changes_only=True)]
    assert len(found[3]) == len(faces.detect(frames[3])) == 1


@pytest.mark.parametrize("rotation", [0, 45])
def test_a_fixed_camera_gives_the_same_faces_at_once_for_a_part_of_the_work(rotation, faces, astronaut, monkeypatch):
    head, lanes = np.asarray(clips.head(astronaut)), []

    def pictures():
        random = np.random.default_rng(0)
        for number in range(14):
            frame = random.integers(100, 104, (640, 960, 3), np.uint8)
            frame[40:140, 800:885] = head
            frame[400:500, 25 * number :][:, :85] = head
            if number >= 6:
                frame[100:150, 300:343] = head[::2, ::2]
            yield frame if number < 13 else np.ascontiguousarray(frame[:, 160:])

    def counted(program, pyramid, planned, step):
        lanes[-1] += (planned[:, tiles.COLUMNS] * planned[:, tiles.ROWS]).sum()
        return scan(program, pyramid, planned, step)

    def found(**options):
        lanes.append(0)
        return [each.detections for each in gradet.detect_video(faces, pictures(), rotation=rotation, **options)]

    monkeypatch.setattr(search, "scan", counted)
    whole, swept = found(threads=1), found(changes_only=True, threads=1)
    assert lanes[1] < 0.6 * lanes[0]
    assert list(map(len, swept)) == list(map(len, whole)) and len(swept[6]) > len(swept[5]) >= 2
    assert np.vstack([each.xyxy for each in swept]) == pytest.approx(np.vstack([each.xyxy for each in whole]), abs=3)
    assert found(changes_only=True, threads=2) == swept


def test_an_object_smaller_than_any_window_is_watched(faces):
    engine = faces.engine("best")
    scope = engine.scope(960, 640, None, None, 0)
    pyramid = engine.pyramid(np.zeros((640, 960), np.uint8), scope)
    assert _Blocks(engine, engine.tiles(pyramid, scope), pyramid).near(np.array([[500.0, 300, 14, 16]])).any()


def test_a_file_gives_the_same_on_any_threads_as_its_camera_stops_and_starts(faces, astronaut, tmp_path):
    wall = np.tile(astronaut, (2, 3, 1))
    clips.write(
        tmp_path / "a.mp4", [wall[:640, left:][:, :960] for left in (0, 40, 80, 80, 80, 80, 120, 160, 160, 160)]
    )
    runs = (gradet.detect_video(faces, tmp_path / "a.mp4", changes_only=True, threads=n) for n in (1, 4))
    one, four = ([each.detections for each in run] for run in runs)
    assert one == four and min(map(len, one)) >= 2


def test_a_frame_that_fails_does_not_leave_the_next_one_waiting(faces):
    searches, frame = sweep(faces, {}, 1), np.zeros((640, 960), np.uint8)
    with pytest.raises(gradet.ImageError):
        next(searches)(frame[:0])
    assert not len(next(searches)(frame))
