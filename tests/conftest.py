from pathlib import Path

import pytest
from hypothesis import Phase, settings

# Most properties draw a seed, which gains nothing from shrinking.
settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=30, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The research data, which cannot be redistributed and so lives beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the research data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def astronaut():
    """A public-domain photo with one face, near x 175-270 and y 65-180."""
    from skimage.data import astronaut

    return astronaut()
