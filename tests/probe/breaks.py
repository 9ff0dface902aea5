"""Ways for the simulator to break one assumption each."""

import itertools
import json
from collections import namedtuple

from pm_engine.adapters.sim.clob.placing import Placing
from pm_engine.adapters.sim.connection import ChannelConnection
from pm_engine.sim import Script

Break = namedtuple("Break", "assumption matters needs stage")
BREAKS = {}


def breaks(assumption, *, matters=True, needs="nothing"):
    def register(stage):
        BREAKS[stage.__name__] = Break(assumption, matters, needs, stage)
        return stage

    return register


def rewrite_market_rows(rig, change):
    def each_row(page, _):
        for event in page["events"]:
            for row in event["markets"]:
                change(row)

    rig.rewrite_replies("/events/keyset", each_row)


def rewrite_all_books(rig, change):
    """On the socket and over REST alike."""
    rig.rewrite_messages("market", lambda message: change(message) if "bids" in message else None)
    rig.rewrite_replies("/books", lambda books, _: [change(book) or book for book in books])


def rewrite_seq(rig, change):
    def renumber(message):
        for each in message.get("price_changes", [message]):
            if "seq" in each:
                change(each)

    rig.rewrite_messages("market", renumber)


def refuse_orders(rig, text):
    rig.faults.request("POST", "/order").answer(400, {"error": text})


def v2_market(rig):
    return next(market for market in rig.world.markets if market.row.get("version") == "v2")


def end_an_event(rig, version):
    for market in rig.world.list_event(Script(version=version)):
        rig.world.resolve(market)


@breaks("gamma-paging")
def cursor_is_ignored(rig):
    rig.rewrite_requests("/events/keyset", lambda url: url.copy_remove_param("after_cursor"))


@breaks("gamma-paging")
def cursor_is_renamed(rig):
    rig.rewrite_replies("/events/keyset", lambda page, _: {"events": page["events"], "next": page.get("next_cursor")})


@breaks("gamma-versions")
def only_the_first_version_counts(rig):
    def first_only(url):
        return url.copy_set_param("version", url.params["version"]) if "version" in url.params else url

    rig.rewrite_requests("/events/keyset", first_only)


@breaks("gamma-versions", matters=False)
def v2_is_listed_unasked(rig):
    both = {"version": ["v1", "v2"]}
    rig.rewrite_requests("/keyset", lambda url: url if "version" in url.params else url.copy_merge_params(both))


@breaks("gamma-closed")
def closed_events_cannot_be_looked_up(rig):
    end_an_event(rig, "v1")
    rig.rewrite_requests("/keyset", lambda url: url.copy_set_param("closed", "false") if "id" in url.params else url)


@breaks("gamma-rows")
def some_rows_lack_their_tick(rig):
    rewrite_market_rows(rig, lambda row: int(row["id"]) % 3 or row.pop("orderPriceMinTickSize"))


@breaks("weather-day")
def days_have_no_start(rig):
    rewrite_market_rows(rig, lambda row: row.update(gameStartTime=None, eventStartTime=None))


@breaks("weather-day", matters=False)
def days_end_at_midnight(rig):
    rewrite_market_rows(rig, lambda row: row.update(endDate=row["endDate"].replace("12:00", "23:59")))


@breaks("condition-ids")
def books_carry_the_short_id(rig):
    rewrite_all_books(rig, lambda book: book.update(market=book["market"].removesuffix("00")))


@breaks("v2-proposals", matters=False)
def gamma_shows_v2_proposals(rig):
    market = v2_market(rig)
    rig.world.propose(market)
    rewrite_market_rows(rig, lambda row: row["id"] == market.row["id"] and row.update(resolutionStatus="proposed"))


@breaks("market-frames")
def sides_are_renamed(rig):
    rig.rewrite_changes(lambda change: change.update(side={"BUY": "BID", "SELL": "ASK"}[change["side"]]))


@breaks("market-frames", matters=False)
def a_new_kind_of_message(rig):
    rig.rewrite_messages("market", lambda each: each["event_type"] != "best_bid_ask" or each.update(event_type="top"))


@breaks("market-frames")
def pings_go_unanswered(rig):
    receive = ChannelConnection.receive
    rig.monkeypatch.setattr(
        ChannelConnection,
        "receive",
        lambda connection, text: (connection.channel, text) == ("market", "PING") or receive(connection, text),
    )


@breaks("socket-snapshots")
def only_the_first_books_come(rig):
    count = itertools.count()
    rig.rewrite_messages("market", lambda message: message["event_type"] != "book" or next(count) < 20)


@breaks("price-changes")
def changes_state_no_best_prices(rig):
    rig.rewrite_changes(lambda change: (change.pop("best_bid"), change.pop("best_ask")))


@breaks("price-changes")
def sizes_behind_the_best_are_halved(rig):
    def halve(change):
        if change["price"] not in (change["best_bid"], change["best_ask"]):
            change["size"] = str(float(change["size"]) / 2)

    rig.rewrite_changes(halve)


@breaks("mirrored-books")
def no_books_have_depth_of_their_own(rig):
    no_tokens = {market.no for market in rig.world.markets}

    def deepen(book):
        if book["asset_id"] in no_tokens and len(book["bids"]) > 1:
            book["bids"].insert(0, {"price": "0.0001", "size": "7"})

    rewrite_all_books(rig, deepen)


@breaks("book-seq", matters=False)
def frames_are_unsequenced(rig):
    rewrite_seq(rig, lambda each: (each.pop("epoch"), each.pop("seq")))


@breaks("seq-step", matters=False)
def seq_rises_by_two(rig):
    rewrite_seq(rig, lambda each: each.update(seq=2 * each["seq"]))


@breaks("seq-step", matters=False)
def a_markets_tokens_share_seq(rig):
    no_tokens = {market.no for market in rig.world.markets}
    rewrite_seq(rig, lambda each: each.update(seq=2 * each["seq"] + (each["asset_id"] in no_tokens)))


@breaks("seq-step")
def seq_wraps_round(rig):
    rewrite_seq(rig, lambda each: each.update(seq=each["seq"] % 4))


@breaks("rest-books")
def rest_sizes_are_in_millionths(rig):
    def scale(books, _):
        for level in (level for book in books for level in book["bids"] + book["asks"]):
            level["size"] = str(float(level["size"]) * 10**6)

    rig.rewrite_replies("/books", scale)


@breaks("trade-feed", matters=False)
def rtds_has_dropped_the_topic(rig):
    rig.rewrite_messages("rtds", lambda _: False)


@breaks("trade-feed", matters=False)
def rtds_renames_the_token(rig):
    rig.rewrite_messages("rtds", lambda message: message["payload"].update(token_id=message["payload"].pop("asset")))


def a_wallet_trades_soon(rig):
    """The generated traders have no rows in the Data API."""
    leader = rig.world.leader("0x" + "ab" * 20)
    rig.world.backend.timeline.after(1, lambda: leader.buy(rig.world.markets[0].yes, price=0.4, shares=10))


@breaks("wallet-fills", matters=False)
def rtds_gives_other_sizes(rig):
    a_wallet_trades_soon(rig)
    rig.rewrite_messages("rtds", lambda message: message["payload"].update(size=message["payload"]["size"] + 2))


@breaks("trade-feed-lag", matters=False)
def rtds_reports_old_trades(rig):
    def age(message):
        message["payload"]["timestamp"] -= 30
        message["payload"]["transactionHash"] += "0"

    rig.rewrite_messages("rtds", age)


@breaks("data-api")
def positions_are_a_bare_list(rig):
    rig.rewrite_replies("/v2/positions", lambda page, _: page["data"])


@breaks("data-api")
def resolutions_are_retired(rig):
    rig.faults.request("GET", "*/v2/resolutions", rate=1).answer(410, {"error": "retired"})


@breaks("chain-reads")
def an_open_v2_market_has_a_payout(rig):
    def pay(answer, _):
        return {"jsonrpc": "2.0", "id": 1, "result": f"0x{1:064x}"} if "error" in answer else None

    rig.rewrite_replies("/rpc", pay)


@breaks("venue-time")
def time_is_an_object(rig):
    rig.rewrite_replies("/time", lambda seconds, _: {"time": seconds})


@breaks("clob-v2-markets", matters=False)
def the_clob_knows_no_v2_market(rig):
    rig.faults.request("GET", "/markets/*").answer(404, {"error": "market not found"})


@breaks("api-keys", needs="key")
def deriving_gives_another_key(rig):
    rig.rewrite_replies("/auth/derive-api-key", lambda key, _: key.update(apiKey=key["apiKey"][::-1]))


@breaks("account-reads", needs="key")
def cash_is_in_dollars(rig):
    rig.rewrite_replies("/balance-allowance", lambda body, _: body.update(balance=body["balance"][:-6]))


@breaks("account-reads", needs="key")
def signed_requests_are_refused(rig):
    rig.faults.request("GET", "/data/orders", rate=1).answer(401, {"error": "Unauthorized/Invalid api key"})


@breaks("user-channel", needs="key")
def the_user_channel_hangs_up(rig):
    receive = ChannelConnection.receive
    rig.monkeypatch.setattr(
        ChannelConnection,
        "receive",
        lambda connection, text: (
            connection.close(1008, "") if connection.channel == "user" else receive(connection, text)
        ),
    )


@breaks("order-events", needs="trade")
def cancellations_are_not_reported(rig):
    rig.faults.event("CANCELLATION").drop()


@breaks("order-hash", needs="trade")
def signatures_are_refused(rig):
    refuse_orders(rig, "invalid signature")


@breaks("order-hash", needs="trade")
def orders_get_ids_of_the_venues_own(rig):
    place = Placing._place
    rig.monkeypatch.setattr(
        Placing, "_place", lambda self, key, order_spec, id_: place(self, key, order_spec, id_[:-4] + "f00d")
    )


@breaks("order-amounts", needs="trade")
def sizes_are_listed_in_millionths(rig):
    def scale(page, _):
        for row in page["data"]:
            row["original_size"] += "000000"

    rig.rewrite_replies("/data/orders", scale)


@breaks("duplicates", needs="trade")
def a_repeat_is_a_second_order(rig):
    place = Placing._place

    def place_anew(self, key, order_spec, order_id):
        return place(self, key, order_spec, order_id[:-4] + "f00d" if rig.wallet.open_orders else order_id)

    rig.monkeypatch.setattr(Placing, "_place", place_anew)


@breaks("duplicates", matters=False, needs="trade")
def a_repeat_is_refused_in_new_words(rig):
    rig.faults.request("POST", "/order", skip=1).answer(400, {"error": "order already exists"})


@breaks("cancels", needs="trade")
def the_cancels_reply_is_respelt(rig):
    def respell(body, _):
        return json.loads(json.dumps(body).replace('"canceled"', '"cancelled"'))

    rig.rewrite_replies("/order", respell)


@breaks("gtd-expiry", needs="trade")
def the_shortest_life_is_refused(rig):
    refuse_orders(rig, "invalid expiration")


@breaks("order-minimums", matters=False, needs="trade")
def resting_orders_must_be_worth_a_dollar(rig):
    refuse_orders(rig, "invalid amount for a BUY order ($0.005), min size: $1")


@breaks("missing-order", matters=False, needs="trade")
def a_cancelled_order_reads_as_live(rig):
    rig.faults.request("GET", "/data/order/*").answer(200, {"id": "0x1", "status": "LIVE"})


@breaks("convert-ids", matters=False)
def questions_are_numbered_from_the_other_end(rig):
    def renumber(page, _):
        for event in page["events"]:
            questions = [row.get("questionID") for row in event["markets"]]
            for row, question in zip(event["markets"], reversed(questions), strict=True):
                row["questionID"] = question

    rig.rewrite_replies("/events/keyset", renumber)


@breaks("wallet-nonce", matters=False, needs="key")
def the_node_has_no_final_block(rig):
    rig.faults.rpc("eth_getBlockByNumber", rate=1).answer(200, {"jsonrpc": "2.0", "id": 1, "result": None})
