import clips
import numpy as np
import pytest

import gradet
from gradet.engine import search, tiles
from gradet.engine.scan import scan
from gradet.tasks.sweep import _Blocks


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


@pytest.mark.parametrize("brightness", [0, 150])
def test_a_faint_face_is_found_in_the_frame_in_which_it_appears(brightness, faces, astronaut):
    frames = np.full((4, 640, 960, 3), 140, np.uint8)
    frames[3, 300:400, 500:585] = clips.head(astronaut)
    found = [each.detections for each in gradet.detect_video(faces, frames // 28 + brightness)]
    assert len(found[3]) == len(faces.detect(frames[3] // 28 + brightness)) == 1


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
