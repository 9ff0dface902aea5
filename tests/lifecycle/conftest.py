import pytest

from tests.kit.public_venue import PublicVenue
from tests.kit.rig import Rig


@pytest.fixture
def venue(nursery):
    return PublicVenue(nursery)


@pytest.fixture
def rig(tmp_path, venue):
    return Rig(tmp_path, venue)
