import pytest

from tests.kit.live import LiveRig


@pytest.fixture
def make_rig(tmp_path, nursery):
    """Give it a `Script` for each event, or none for one plain market."""
    return lambda *scripts, **options: LiveRig(tmp_path, None).open(nursery, *scripts, **options)


@pytest.fixture
async def rig(make_rig):
    """Yes is bid at 0.38 and offered at 0.40."""
    rig = await make_rig()
    rig.outsider.rest(rig.yes_id, "BUY", 0.38, 100)
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 100)
    return rig
