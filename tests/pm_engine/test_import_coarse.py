"""Imports of less than whole books: prices, trades, quotes, and changes with no snapshot."""

import json

import pytest

from pm_engine.adapters.polymarket.archives.files import Rows
from pm_engine.commands.importing import import_data
from pm_engine.engine.events import BooksLost, EventListed
from pm_engine.engine.records.coarse import Detail
from pm_engine.engine.records.feed import BookSnapshot, PriceSample, Print, QuoteSample, TickChange
from pm_engine.history import History
from tests.kit.importing import Importer, T, book, change, event_row, frame, market_row, resolved_row, trade

TOKEN = "7" * 77
POINTS = [{"t": T, "p": 0.415}, {"t": T + 3600, "p": 0.43}]
SAMPLES = [(0.01, PriceSample(TOKEN, 0.415)), (3600.01, PriceSample(TOKEN, 0.43))]


@pytest.fixture
def run(tmp_path):
    return Importer(tmp_path)


def point(at, price, width):
    return {"timestamp": T + at, "price": price, "resolution_seconds": width}


def listed_trade(at, price, **more):
    return {"proxy_wallet": "0x9", "token_id": "12", "condition_id": "0x1", "side": "BUY", "size": 3} | {
        "price": price,
        "timestamp": T + at,
        **more,
    }


@pytest.mark.parametrize(
    ("content", "name", "options"),
    [
        ([{"history": POINTS}], None, f"--token {TOKEN}"),
        ([{"history": POINTS}], f"prices_{TOKEN}.json", ""),
        ([{"history": {TOKEN: POINTS}}], None, ""),
        (
            [{"token_id": TOKEN, "timestamp": T + 9999, "history": [[each["t"], each["p"]] for each in POINTS]}],
            None,
            "",
        ),
        ([{"days": [{"date": "Thursday", "buckets": [{"yes_token": TOKEN, "history": POINTS}]}]}], None, ""),
        (f"time,token,price\n{T},{TOKEN},0.415\n{T + 60},{TOKEN},\n{T + 3600},{TOKEN},0.43\n", None, ""),
    ],
    ids=["option", "file's name", "by token", "pairs", "nested", "table"],
)
def test_prices_are_stored_as_they_are_and_their_silences_are_no_lost_connections(run, content, name, options):
    output = run(run.file(content, name), options=options)
    assert run.facts() == SAMPLES
    assert list(run.tape.label.details.values()) == [Detail.PRICES]
    assert run.markets()[0].tick == 0.01
    assert not run.entries(BooksLost)
    assert "Silent" not in output
    assert "only prices for 1 market" in output


def test_prices_of_no_token_say_how_to_name_it_and_may_be_the_same_for_two(run):
    assert "--token" in run([{"history": POINTS}], exit_code=78)
    run([{"history": POINTS}], options="--token 11")
    assert "Imported 2" in run([{"history": POINTS}], options="--token 21")


@pytest.mark.parametrize(
    "ending",
    [
        [point(100, 0.44, 0), point(120, 1, 0)],
        [point(100, 0.44, 0), point(110, 0.3, 0)],
        [point(100, 0.44, 0), point(120, 0.5, 0)],
        [point(120, 0.3, 0)],
        [point(110, 0, 0)],
    ],
    ids=["won", "a fraction", "void", "at the bucket's end", "lost"],
)
def test_a_buckets_price_is_seen_at_its_end_and_the_payout_never(run, ending):
    output = run([{"data": [point(0, 0.4, 60), point(60, 0.42, 60), *ending], "pagination": {}}], options="--token 11")
    last_tick = [(100.01, 0.44)] if ending[1:] else []
    assert [(at, fact.price) for at, fact in run.facts()] == [(60.01, 0.4), *last_tick, (120.01, 0.42)]
    assert "payouts at the end of a price series: 1" in output


def test_a_bucket_belongs_to_the_period_in_which_it_begins(run):
    points = [point(at, 0.4, 60) for at in (-40, 20, 80)]
    run([{"token_id": "11", "data": points}], options="--start 2026-05-28T20:27Z --end 2026-05-28T20:28Z")
    assert [at for at, _ in run.facts()] == [80.01]


def test_a_slug_and_an_outcome_are_looked_up_in_the_gamma_rows(run):
    rows = [
        event_row(market_row(1, slug="one", groupItemTitle="20°C"), market_row(2, slug="two", groupItemTitle="21°C"))
    ]
    table = f"time,slug,outcome,price\n{T},one,NO,0.6\n{T},Two,,0.3\n{T},seven,20°C,0.41\n"
    output = run(table, markets=[rows])
    assert [fact for _, fact in run.facts()] == [
        PriceSample("12", 0.6),
        PriceSample("21", 0.3),
        PriceSample("11", 0.41),
    ]
    assert "names no outcome, so it is of Yes, or the first: Two" in output
    assert "has Yes and No" in run(table.replace("NO", "Maybe"), markets=[rows], exit_code=78)
    assert "the name of 2 markets" in run(table.replace("Two", "seven"), markets=[rows], exit_code=78)


def test_a_slug_with_no_row_makes_the_same_market_in_every_import(run):
    run(f"time,market,outcome,price\n{T},rain,no,0.6\n")
    (other := run.another())(f"time,slug,price\n{T},rain,0.4\n")
    assert run.markets() == other.markets()
    assert (run.markets()[0].slug, run.facts()[0][1].token_id) == ("rain", run.markets()[0].no_token)


def test_the_websites_table_has_a_column_for_each_market(run):
    rows = [event_row(market_row(1, groupItemTitle="20"), market_row(2, groupItemTitle="21 or more"))]
    run(f'"Date (UTC)","Timestamp (UTC)","20","21 or more"\n"05-28-2026 20:26","{T}","0.4","0.55"\n', markets=[rows])
    assert run.facts() == [(0.01, PriceSample("11", 0.4)), (0.01, PriceSample("21", 0.55))]


def test_each_outcome_may_have_its_own_columns(run):
    run(f"ts,slug,asset,price,up_bid,up_ask,up_bid_size,down_bid,down_ask\n{T},w,btc,65000,0.971,1,8,0,0.029\n")
    up, down = (market := run.markets()[0]).token_ids
    assert market.outcome_names == ("Up", "Down")
    assert [fact for _, fact in run.facts()] == [
        TickChange(up, 0.001),
        QuoteSample(up, 0.971, None, 8),
        QuoteSample(down, None, 0.029),
    ]


def test_the_outcomes_of_one_row_are_seen_together(run):
    run("received_at,slug,yes_price,no_price\n" + "".join(f"{T + n},w,0.4,0.6\n" for n in range(3)))
    assert [at for at, _ in run.facts()] == [0.01, 0.01, 1.01, 1.01, 2.01, 2.01]


def test_listed_trades_name_their_market_and_are_put_oldest_first(run):
    names = {"slug": "btc", "title": "Bitcoin?", "outcome": "Down", "outcome_index": 1, "type": "TRADE"}
    newest_first = [(9, 0.45), (9, 0.44), (5, 0.43), (5, 0.425000004), (0, 0.41), (0, 0.4)]
    rebate = {"type": "MAKER_REBATE", "timestamp": T, "price": 0, "size": 5, "token_id": ""}
    run([{"data": [*(listed_trade(*each, **names) for each in newest_first), rebate]}])
    assert [fact.price for _, fact in run.facts()] == [0.4, 0.41, 0.425, 0.43, 0.44, 0.45]
    (market,) = run.markets()
    assert (market.id, market.slug, market.label("12"), market.token_ids[1]) == ("0x1", "btc", "Down · Bitcoin?", "12")
    assert run.tape.label.details == {"0x1": Detail.TRADES}


def matched(number, at, price, **more):
    return listed_trade(at, price, transaction_hash=f"0x{number:064x}", **more)


@pytest.mark.parametrize("polled", [False, True])
def test_pages_that_overlap_count_each_trade_once(run, polled):
    trades = [matched(4, 9, 0.45), matched(3, 5, 0.44), matched(2, 5, 0.44), matched(1, 0, 0.4)]
    pages = [{"data": trades[1:]}, {"data": trades[:3]}]
    if polled:
        pages = [
            [row | {"received_at": T + at} for row in page["data"]] for page, at in zip(pages, (20, 80), strict=True)
        ]
    assert "repeated rows of a trade: 2" in run(pages)
    times = [20.01, 20.01, 20.01, 80.01] if polled else [0.01, 5.01, 5.01, 9.01]
    assert [(at, fact.price) for at, fact in run.facts()] == list(zip(times, [0.4, 0.44, 0.44, 0.45], strict=True))


@pytest.mark.parametrize("step", [1, -1])
def test_makers_rows_add_no_trade(run, step):
    two_makers = [
        matched(1, 0, 0.4, size=8),
        matched(1, 0, 0.4, side="SELL"),
        matched(1, 0, 0.6, token_id="11", size=5),
    ]
    one_maker = [matched(2, 5, 0.42), matched(2, 5, 0.42, side="SELL")]
    run([(two_makers + one_maker)[::step]])
    taken, unclear = (fact for _, fact in run.facts())
    assert (taken.token_id, taken.side, taken.size) == ("12", "BUY", 8)
    assert unclear == PriceSample("12", 0.42, traded=True)


@pytest.mark.parametrize("placeholder", ["n/a", "0x" + "0" * 64])
def test_trades_that_share_only_a_placeholder_for_their_hash_all_count(run, placeholder):
    run([[listed_trade(0, 0.4, transaction_hash=placeholder, side=side) for side in ("BUY", "BUY", "SELL")]])
    assert len(run.facts(Print)) == 3


def test_a_trade_with_no_side_is_only_a_price(run):
    run(f"time,token,price,size\n{T},11,0.4,3\n")
    assert run.facts() == [(0.01, PriceSample("11", 0.4, traded=True))]


def test_what_the_frames_already_say_is_not_stored_twice(run):
    best = frame("best_bid_ask", 1, 1, asset_id="11", best_bid="0.4", best_ask="0.45")
    prices = {"token_id": "11", "history": POINTS}
    run([book(0), best, change(1), trade(2), trade(60)], [listed_trade(4, 0.55), listed_trade(500, 0.56)], [prices])
    assert [(at, fact.price) for at, fact in run.facts(Print)] == [(2.01, 0.45), (60.01, 0.45), (500.01, 0.56)]
    assert not run.facts(QuoteSample | PriceSample)


def test_a_snapshot_that_only_quotes_follow_does_not_stand_while_they_move(run):
    run([book(0), frame("best_bid_ask", 1, 1, asset_id="11", best_bid="0.6", best_ask="0.62")])
    assert [fact for _, fact in run.facts()] == [QuoteSample("11", 0.4, 0.45, 10, 20), QuoteSample("11", 0.6, 0.62)]


def test_a_market_with_no_snapshot_is_coarse_beside_one_with_books(run):
    run([book(0), change(1), change(1, m=2), book(1000), change(1000, m=2)])
    assert run.tape.label.details == {"0x1": Detail.BOOKS, "0x2": Detail.CHANGES}
    assert [lost.token_ids for _, lost in run.entries(BooksLost)] == [["11", "12"]]


@pytest.mark.parametrize(("until", "paid_at"), [(None, 7200.01), (T + 9000, 7200.01), (T + 5000, 5000)])
def test_prices_are_paid_out_at_the_true_time_if_the_data_may_run_to_it(run, until, paid_at):
    rows = Rows("rows", [resolved_row(closedTime="2026-05-28 22:26:40+00", orderPriceMinTickSize=0.001)])
    imported = import_data(
        [Rows("prices", [{"token_id": "11", "history": POINTS}])], run.history, markets=[rows], until=until
    )
    (_, first), (at, last) = run.entries(EventListed)
    assert (at, last.event.markets[0].payouts) == (paid_at, (1, 0))
    assert (first.event.markets[0].tick, "orderPriceMinTickSize" in first.event.markets[0].raw) == (0.01, False)
    assert (imported.tape, imported.messages, imported.market_ids) == (run.tape.path, 2, ("0x1",))


def test_a_market_joins_its_event_only_once_it_was_made(run):
    made = [
        market_row(m, createdAt=time) for m, time in enumerate(["2026-05-01", "2026-05-28T21:00Z", "2026-06-01"], 1)
    ]
    run([{"token_id": "11", "history": POINTS}], markets=[[event_row(*made)]])
    listings = [(at, len(listed.event.markets), listed.event.exhaustive) for at, listed in run.entries(EventListed)]
    assert listings == [(0.01, 1, False), (2000.01, 2, False)]


def test_the_sample_files_give_their_right_values(inputs, captures, run):
    def imported(name, **more):
        (fresh := run.another())(inputs / name, **more)
        return fresh

    def fact_of(fresh):
        ((_, fact),) = fresh.facts()
        return fact

    traded = imported("data-api-trade.json")
    fact = fact_of(traded)
    assert (fact.side, fact.size, fact.price, fact.at) == ("BUY", 10.85, 0.08, 1766221900)
    assert traded.markets()[0].label(fact.token_id).startswith("Down")
    assert "as a FILE" in run([book(0)], markets=[inputs / "data-api-trade.json"], exit_code=78)
    assert [fact.price for _, fact in imported("prices-history.json", options="--token 11").facts()] == [0.09, 0.09]

    rows = [inputs / "gamma-row-under-raw.jsonl"]
    market = imported("prices-history.json", markets=rows, options="--token btc-updown-5m-1784850900").markets()[-1]
    assert (market.outcome_names[0], market.payouts[0], market.fees.rate) == ("Up", 1, 0.07)
    rows = [captures / "gamma/updown-resolved-keyed-by-slug.json"]
    market = imported("prices-history.json", markets=rows, options="--token btc-updown-5m-1782480000").markets()[-1]
    assert market.id == json.loads(rows[0].read_text())["btc-updown-5m-1782480000"]["conditionId"]

    fact = fact_of(imported("upper-case-types.parquet"))
    assert (fact.side, fact.size, fact.price, fact.best_bid, fact.best_ask) == ("BUY", 198, 0.31, 0.35, 0.39)
    fact = fact_of(imported("pmxt-v1.parquet"))
    assert fact == BookSnapshot(fact.token_id, {0.13: 167}, {0.14: 189})

    partial = imported("no-snapshot.csv")
    quotes = list(History(partial.history).quotes(partial.markets()[0].token_ids[0]))
    assert (quotes[-1].bid, quotes[-1].ask, quotes[-1].detail) == (0.47, 0.48, "changes")
