import re

import pytest

from pm_engine import Buy, Sell, Skip, Split
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import CancelOrders, ExitPosition, PlaceOrder, Resolve, SetHalt
from pm_engine.engine.records.orders import Order, Side
from pm_engine.engine.records.reports import OrderMoved
from pm_engine.engine.strategy import skips
from pm_engine.stories.lines import Link
from pm_engine.stories.subjects import story_of
from pm_engine.testing import make_event
from tests.kit.stage import Stage
from tests.pm_engine.test_results import operated, saved


def links(story, kind=None):
    parts = (part for line in story.lines for part in line.parts)
    return [part for part in parts if isinstance(part, Link) and kind in (None, part.kind)]


def told(folder, subject):
    return "\n".join(story_of(folder, subject).printed())


def traded():
    stage = Stage(make_event({"a": 0.4, "b": 0.6}))
    stage.do(Buy(stage.yes(), price=0.42, shares=30))
    stage.do(Sell(stage.yes(), price=0.40, shares=10))
    stage.do(Sell(stage.yes(), price=0.90, shares=10))
    stage.do(Split(stage.event.markets[1], shares=10))
    return stage, list(dict.fromkeys(order.id for order in stage.heard))


def test_a_sale_leads_to_its_position_and_its_buy_and_the_buy_leads_back(tmp_path):
    stage, (buy, sale, resting) = traded()
    position = stage.state.ledger.positions[stage.yes().token_id].id
    saved(stage, tmp_path)

    for order, other in ((sale, buy), (resting, buy), (buy, sale)):
        story = story_of(tmp_path, order)
        assert [link.id for link in links(story, "order")] == [order, other]
        assert [link.id for link in links(story, "position")] == [position]
    assert {link.id for link in links(story_of(tmp_path, position), "order")} == {buy, sale, resting}


def test_what_names_a_position_for_exit_also_names_it_or_its_market_here(tmp_path):
    stage, _ = traded()
    position = stage.state.ledger.positions[stage.yes().token_id].id
    saved(stage, tmp_path)

    assert told(tmp_path, position[:8]) == told(tmp_path, position)
    assert told(tmp_path, f"YES {stage.yes().market.question}") == told(tmp_path, stage.yes().market.id)


@pytest.mark.parametrize("stage", [lambda: traded()[0], operated])
def test_the_text_of_every_link_is_a_subject_that_tells_the_same_story_as_its_id(tmp_path, stage):
    saved(stage(), tmp_path)
    several = story_of(tmp_path, "will it be")
    assert (several.found, several.printed()[0]) == (False, "Several match. Name one:")

    waiting, followed = links(several), set()
    while waiting:
        if (link := waiting.pop()) not in followed:
            followed.add(link)
            story = story_of(tmp_path, link.id)
            assert story.found, link
            assert story_of(tmp_path, link.text) == story, link
            assert (links(story)[0].kind, links(story)[0].id) == (link.kind, link.id)
            waiting += links(story)
    assert {link.kind for link in followed} >= {"market", "strategy", "position", "operation"}


@pytest.mark.parametrize(
    ("pays", "result"), [(1, "Yes won"), (0, "No won"), (0.5, "it was split, and pays $0.50 for Yes and $0.50 for No")]
)
def test_a_result_names_the_winner(tmp_path, pays, result):
    stage, _ = traded()
    position = stage.state.ledger.positions[stage.yes().token_id].id
    stage.close(stage.yes(), pays=pays)
    stage.wait(5)
    saved(stage, tmp_path)

    assert f"The venue listed it as resolved: {result}." in told(tmp_path, "market-0")
    assert f"Its market has resolved: {result}." in told(tmp_path, position)


def passed_over(stage):
    return stage._store._connection.execute("select reason, at from skips order by rowid").fetchall()


def test_the_last_skip_is_stored_whether_or_not_its_reason_is_new(monkeypatch):
    monkeypatch.setattr(skips, "ROWS_A_TURN", 1)
    stage = Stage()
    for reason in ("dear", "dear", "thin", "dear"):
        stage.ask(Skip(stage.yes(), reason), Skip(stage.no(), reason))
        at = stage.now
        stage.wait(15)
        assert passed_over(stage) == [(reason, at)] * 2


def test_a_skip_that_still_waits_is_stored_when_the_run_ends(tmp_path):
    stage = Stage()
    stage.do(Skip(stage.yes(), "dear"))
    stage.ask(Skip(stage.yes(), "thin"))
    at = stage.now

    story = story_of(saved(stage, tmp_path), stage.event.markets[0].id)
    (line,) = (line for line in story.lines if "passed over" in str(line))
    assert (line.at, str(line).endswith("puppet last passed over Yes: thin.")) == (at, True)


def newest_order(stage):
    return max((each for each in stage.published if isinstance(each, Order)), key=lambda order: order.created_at).id


def test_an_act_is_in_the_stories_that_it_touched_and_in_no_other(tmp_path):
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=30))
    bought, position = stage.last.id, stage.state.ledger.positions[stage.yes().token_id].id
    stage.do(Buy(stage.yes(), price=0.10, shares=30))
    resting = stage.last.id
    stage.act(SetHalt(HaltKind.DRAIN))
    stage.wait(3)
    stage.act(ExitPosition(position))
    stage.wait(5)
    sale = newest_order(stage)
    saved(stage, tmp_path)

    assert "a test asked to set Drain." in told(tmp_path, resting)
    assert f"a test asked to exit {position}." in told(tmp_path, sale)
    assert f"a test asked to exit {position}." in told(tmp_path, position).partition("\n\n")[0]
    assert "a test" not in told(tmp_path, bought)


def test_an_order_by_hand_tells_who_placed_cancelled_and_resolved_it(tmp_path):
    stage = Stage()
    terms = {"side": Side.BUY, "token_id": stage.yes().token_id, "shares": 30_000_000, "price": 380_000}
    stage.act(PlaceOrder(**terms, request_id="1"))
    stage.wait(3)
    cancelled = newest_order(stage)
    stage.act(CancelOrders(cancelled[:12]))
    stage.wait(3)
    stage.act(PlaceOrder(**terms, request_id="2"))
    stage.wait(3)
    lost = newest_order(stage)
    stage.state.order_manager.report([OrderMoved(lost, "cancel_unclear", "the reply was lost")], stage.now)
    stage.act(Resolve(lost, "gone"))
    saved(stage, tmp_path)

    for order, expected in ((cancelled, ["buy", "cancel"]), (lost, ["buy", "resolve"])):
        assert re.findall(r"a test asked to (\w+)", told(tmp_path, order)) == expected
        assert {link.id for link in links(story_of(tmp_path, order), "order")} == {order}
    placed = story_of(tmp_path, lost).lines[1]
    assert Link("market", "market-0", "Yes · Will it be 20°C?") in placed.parts
