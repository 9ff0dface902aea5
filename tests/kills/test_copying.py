import attrs
import pytest

from pm_engine.adapters.store.sqlite import SqliteStore
from pm_engine.engine.records.feeds import FillsToldUpTo, FillTold
from pm_engine.engine.trading.leases import Leases
from tests.kills.copying import CopyRun


@pytest.mark.parametrize("seed", [2, 3], ids=["one shard", "two shards"])
def test_each_fill_is_told_once_or_passed_over_and_none_is_copied_twice(tmp_path, seed):
    counts = CopyRun(tmp_path, seed).run()

    for fact in ("orders", "fills in downtime", "identical fills told", "fills passed over outside the universe"):
        assert counts[fact], fact
    assert not counts["fills passed over in the universe"]


@pytest.mark.parametrize(("forgotten", "complaint"), [(FillTold, "told twice"), (FillsToldUpTo, "missed at")])
def test_a_restart_that_forgets_what_was_told_is_caught(tmp_path, monkeypatch, forgotten, complaint):
    def forgetful(store, recover=SqliteStore.recover):
        recovered = recover(store)
        return attrs.evolve(recovered, fills_told=[row for row in recovered.fills_told if type(row) is not forgotten])

    monkeypatch.setattr(SqliteStore, "recover", forgetful)
    with pytest.raises(AssertionError, match=complaint):
        CopyRun(tmp_path, 2, kills=4).run()


def test_a_market_too_many_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(Leases, "_make_room", lambda *_: True)
    with pytest.raises(AssertionError, match="markets outside the universe were subscribed to"):
        CopyRun(tmp_path, 2, kills=4).run()
