import pytest
import studios


@pytest.fixture
def photos(tmp_path):
    """Four pictures with three signs each."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for seed, name in enumerate("abcd"):
        studios.scene(seed).save(folder / f"{name}.png")
    return folder
