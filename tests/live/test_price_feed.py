import attrs
import pytest
import trio

from pm_engine import feeds
from pm_engine.app.feed_wiring import check_feeds
from pm_engine.config.secret_names import CHAINLINK_KEY, is_engine_secret
from pm_engine.config.secrets import API
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import PricesRead
from pm_engine.engine.strategy import StrategySpec
from tests.kit.feeds import Listener, feed_alerts, refuse_dials, sockets, submitted

SECRET = "chainlink-key-0123456789"
BTC = feeds.price("btc/usd")
TWAP = feeds.price("btc/usd", twap=True)


@pytest.fixture
async def rig(rig):
    rig.world.strict = True
    rig.world.prices.set("btc", 60_000)
    rig.world.chainlink_keys = {SECRET}
    rig.environment[CHAINLINK_KEY] = SECRET
    return rig


@pytest.mark.parametrize("mode", ["paper", "live"])
async def test_each_source_is_heard_under_its_own_name_on_one_socket(autojump_clock, rig, mode):
    if mode == "paper":
        rig.environment = {CHAINLINK_KEY: SECRET}
    listener = Listener(pyth=BTC, binance=feeds.price("btc", source="binance"), twap=TWAP)
    async with rig.running(listener, mode=mode):
        await trio.sleep(10)
        prices = rig.world.prices
        latest = [listener.heard[name][-1] for name in ("pyth", "binance", "twap")]

        assert latest == [prices.spot("btc", "pyth"), prices.spot("btc", "binance"), prices.twap("btc")]
        assert (len(sockets(rig, "price")), feed_alerts(rig), rig.world.violations) == (1, {}, [])


async def test_no_socket_opens_for_a_feed_that_nobody_declares(autojump_clock, rig):
    async with rig.running():
        await trio.sleep(10)
        assert {each.channel for each in rig.world.backend.connections} == {"market", "user"}


@pytest.mark.parametrize("code", [1006, 4002, 4003, 4008, None])
async def test_the_next_sockets_snapshot_fills_the_gap_of_a_close_or_a_silence(autojump_clock, rig, code):
    async with rig.running(Listener(btc=BTC)):
        reads = submitted(rig, PricesRead)
        await trio.sleep(5)
        if code:
            rig.faults.close_sockets("price", code)
        else:
            rig.faults.silence_sockets("price")
        await trio.sleep(40)
        times = sorted({point.at for read in reads for point in read.points})

        assert times == list(range(int(times[0]), int(rig.world.now) + 1))
        assert (max(len(read.points) for read in reads), feed_alerts(rig)) == (120, {})


async def test_points_that_the_venue_dropped_are_counted_as_missed(autojump_clock, rig):
    async with rig.running(listener := Listener(btc=BTC)):
        await trio.sleep(3)
        rig.faults.price(times=3).drop()
        await trio.sleep(6)
        assert listener.readings["btc"].missed == 3


async def test_a_fallback_to_another_source_is_dropped_and_alerted(autojump_clock, rig):
    rig.world.prices.set("hype", 40)
    listener = Listener(pyth=feeds.price("hype"), chainlink=feeds.price("hype", source="chainlink"))
    async with rig.running(listener):
        await trio.sleep(90)

        assert (listener.heard["pyth"], listener.heard["chainlink"][-1]) == ([], 40)
        ((subject, (code, text)),) = feed_alerts(rig).items()
        assert (subject, code) == ("price hype/usd spot from pyth", "feed_refused")
        assert "serves chainlink in its place" in text


@pytest.mark.parametrize(("key", "words"), [("wrong", "Check CHAINLINK_API_KEY"), ("", "CHAINLINK_API_KEY is not set")])
async def test_a_bad_chainlink_key_costs_only_the_prices_that_need_it(autojump_clock, rig, key, words):
    rig.environment[CHAINLINK_KEY] = key
    async with rig.running(listener := Listener(spot=BTC, twap=TWAP)):
        await trio.sleep(10)
        assert (bool(listener.heard["spot"]), listener.heard["twap"]) == (True, [])
        assert words in feed_alerts(rig)["price btc/usd TWAP from chainlink"][1]
        assert list(rig.controls.health().feeds_down) == ["price btc/usd TWAP from chainlink"]


async def test_an_unknown_coin_is_alerted_and_seldom_costs_the_others_their_socket(autojump_clock, rig):
    async with rig.running(Listener(btc=BTC, odd=feeds.price("odd"))):
        await trio.sleep(400)
        ((subject, (code, _)),) = feed_alerts(rig).items()
        assert (subject, code) == ("price odd/usd spot from pyth", "feed_down")
        assert rig.controls.health().counts["reconnects"] == 1


async def test_a_socket_that_stays_down_is_alerted_after_a_minute_and_comes_back(autojump_clock, rig):
    refusing = refuse_dials(rig, "price")
    async with rig.running(listener := Listener(btc=BTC)):
        await trio.sleep(50)
        assert not feed_alerts(rig)
        health = rig.controls.health()
        assert health.at - health.feeds_down["price btc/usd spot from pyth"] == pytest.approx(50, abs=2)
        await trio.sleep(20)
        assert "for 1 min, so its reading is stale or missing. The socket is down: " in str(feed_alerts(rig))
        refusing.clear()
        await trio.sleep(40)
        assert rig.controls.health().feeds_down == {}
        assert listener.readings["btc"].age < 1


@pytest.mark.parametrize("mode", ["paper", "live"])
async def test_a_lapsed_api_key_is_renewed_and_no_secret_is_repeated(autojump_clock, rig, mode, capfd):
    async with rig.running(listener := Listener(twap=TWAP), mode=mode):
        await trio.sleep(5)
        rig.world.lapse_keys(new=True)
        rig.faults.close_sockets("price", 4001, f"bad {SECRET}")
        rig.world.prices.set("btc", 61_000, twap=61_000)
        await trio.sleep(10)

        assert listener.heard["twap"][-1] == 61_000
        assert SECRET not in str(rig.query("select body from outbox")) + str(capfd.readouterr())


async def test_paper_uses_the_api_key_that_it_is_given(autojump_clock, rig):
    rig.environment = dict.fromkeys(API.values(), "AAAA")
    async with rig.running(listener := Listener(btc=BTC), mode="paper"):
        await trio.sleep(70)
        assert listener.heard["btc"] == []
        assert "Correct the POLYMARKET_API_ variables" in str(feed_alerts(rig))


@pytest.mark.parametrize(
    ("inputs", "environment", "lacking", "words"),
    [
        ([TWAP], {}, [], "test needs the price of btc/usd TWAP from chainlink, but CHAINLINK_API_KEY is not set"),
        ([TWAP], {CHAINLINK_KEY: "two words"}, [], "CHAINLINK_API_KEY is too long, or holds"),
        ([BTC], {API["secret"]: "AAAA"}, [], "Set all three"),
        ([feeds.price(f"c{number}") for number in range(65)], {}, [], "at most 64 prices"),
        ([BTC], {}, ["price_ws_url"], "venue.price_ws_url is missing"),
        ([feeds.scores()], {}, ["sports_ws_url"], "venue.sports_ws_url is missing"),
        ([feeds.wallets("0x" + "1" * 40)], {}, ["rtds_url", "data_url"], "venue.rtds_url and data_url are missing"),
    ],
)
async def test_a_feed_that_could_never_come_is_refused_at_the_start(rig, inputs, environment, lacking, words):
    venue = {key: url for key, url in rig.settings["venue"].items() if key not in lacking}
    file = SettingsFile(rig.folder / "pm-engine.toml", parse_settings({"venue": venue}))
    spec = StrategySpec("test", Listener, {str(place): feed for place, feed in enumerate(inputs)})
    with pytest.raises(RefusedError, match=words):
        check_feeds(file, [spec], environment)
    check_feeds(file, [attrs.evolve(spec, inputs={})], environment)


def test_no_worker_is_given_the_chainlink_key():
    assert is_engine_secret(CHAINLINK_KEY)
