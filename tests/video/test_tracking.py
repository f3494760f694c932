import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradet.detections import Detections
from gradet.video.tracking import track


def seen(time, *lefts, label="a"):
    return time, (640, 480), Detections([(x, 0, x + 40, 40) for x in lefts], [1] * len(lefts), [label] * len(lefts))


def test_objects_keep_their_tracks_when_they_cross():
    results = track((seen(n / 25, *sorted([8 * n, 204 - 8 * n])) for n in range(26)), 0.5)
    assert [result.detections.xyxy[:, 0].tolist() for result in results] == [[8 * n, 204 - 8 * n] for n in range(26)]


def test_a_long_gap_or_another_class_starts_a_new_track_but_a_slow_frame_rate_does_not():
    frames = [seen(0, 0), seen(5, 0), seen(5.3), seen(5.6), seen(5.7, 0), seen(5.8, 0, label="b")]
    assert [result.tracks.tolist() for result in track(frames, 0.5)] == [[1], [1], [], [], [2], [3]]


@given(st.lists(st.tuples(st.integers(10, 80), st.booleans()), min_size=1, max_size=60))
def test_gaps_are_filled_by_time_from_both_sides(steps):
    times = np.cumsum([step for step, _ in steps]) / 1000
    shown = [number % 6 == 0 or visible for number, (_, visible) in enumerate(steps)]
    shown[-1] = True
    results = list(track((seen(t, *[90 * t][:visible]) for t, visible in zip(times, shown, strict=True)), 0.5))
    assert [result.filled.tolist() for result in results] == [[not visible] for visible in shown]
    assert [result.detections.xyxy[0, 0] for result in results] == pytest.approx(90 * times, abs=0.01)


def test_a_held_track_reaches_before_and_after_its_sightings():
    results = list(track((seen(n / 10, *[10 * n][: 10 <= n <= 20]) for n in range(50)), 1, hold=0.35))
    assert [result.frame for result in results if len(result.tracks)] == list(range(7, 24))
    assert results[8].detections.xyxy[:, 0] == pytest.approx([100, 80])
    assert results[22].detections.xyxy[:, 0] == pytest.approx([200, 220])


def test_tracking_looks_ahead_by_no_more_than_the_gap():
    numbers = itertools.count()
    results = track((seen(n / 8, 0) for n in numbers), 0.5)
    assert next(itertools.islice(results, 100, None)).frame == 100
    assert next(numbers) == 106


def test_a_crowd_keeps_its_tracks_without_comparing_all_pairs():
    count = 3000
    tracemalloc.start()
    *_, last = track((seen(n / 25, *np.arange(count)[:: (-1) ** n] * 50 + 3 * n) for n in range(2)), 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert last.detections.xyxy[:, 0].tolist() == [50 * n + 3 for n in range(count)]
    assert peak < 4 * count**2


def weighed(grades, rate=25, left=lambda n: 0):
    """The frames that show an object whose evidence in each frame is a digit, or a dot where it is missed."""
    frames = (seen(n / rate, *[left(n)][: grade != "."]) for n, grade in enumerate(grades))
    evidence = iter(grades.replace(".", "0"))
    results = track(frames, 1, 0.1, lambda found, size: np.full(len(found), int(next(evidence))))
    return "".join("x" if len(result.tracks) else "." for result in results)


@pytest.mark.parametrize(
    ("grades", "shown"),
    [
        (".....1.....", "..........."),  # a flicker
        ("00000000000", "..........."),
        ("...1.11....", "...xxxx...."),
        ("..0002000..", ".....x....."),  # what detect reports, and no more
        ("...2222....", ".xxxxxxxx.."),
        ("..2002002000000", "..x..x..x......"),
        ("...000300000000000...", ".xxxxxxxxxxxxxxxxxxx."),
    ],
)
def test_time_is_evidence(grades, shown):
    assert weighed(grades) == shown


def test_frames_far_apart_do_not_speak_against_each_other():
    assert weighed(".1.0.", rate=1) == ".x..." and weighed("1") == "x"


def test_a_faint_look_alike_nearby_does_not_carry_a_track_on():
    assert weighed("3330000000", left=lambda n: 30 * (n > 2)) == "xxxxx....."
