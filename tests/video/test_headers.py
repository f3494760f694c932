import contextlib

import clips
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradet.errors import ImageError
from gradet.video.reading import open_video


@pytest.fixture(scope="module", params=["a.mp4", "a.mkv"])
def whole(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("headers") / request.param
    return clips.write(path, np.zeros((2, 16, 16, 3), np.uint8), sound="aac").read_bytes()


def test_an_ordinary_file_hides_nothing(whole):
    with open_video(whole) as video:
        assert not (video.hidden.streams or video.hidden.passages or any(video.crop))


@given(seed=st.integers(0, 2**32 - 1))
def test_a_damaged_header_is_read_or_refused(whole, seed):
    rng, data = np.random.default_rng(seed), np.frombuffer(whole, np.uint8).copy()
    data[max(whole.find(b"moov"), 0) + rng.integers(0, 500, 4)] = rng.integers(0, 256, 4)
    with contextlib.suppress(ImageError), open_video(data.tobytes()) as video:
        assert min(video.crop) >= 0
