import clips
import pytest

import gradet


@pytest.fixture(scope="session")
def faces():
    return gradet.load("face")


@pytest.fixture(scope="session")
def frames(astronaut):
    return clips.walking(astronaut)
