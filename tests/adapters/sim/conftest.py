import pytest

from tests.adapters.sim.trading import start


@pytest.fixture
async def me(nursery):
    """A client of one plain market, in memory."""
    return await start(nursery)
