import pytest

from tests.kit.bets import random_bets, write_bets


@pytest.fixture
def history(tmp_path):
    """Eight fair bets, one after another."""
    return write_bets(tmp_path, random_bets(5, 8))
