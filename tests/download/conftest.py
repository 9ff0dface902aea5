import functools

import pytest

from tests.download.rig import Venue


@pytest.fixture
def start_venue(nursery, tmp_path):
    return functools.partial(Venue.start, nursery, tmp_path)


@pytest.fixture
async def venue(start_venue):
    return await start_venue()
