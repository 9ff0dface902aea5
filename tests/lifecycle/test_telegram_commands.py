"""Commands by Telegram, given to a whole engine on the mock clock."""

from contextlib import asynccontextmanager

import httpx
import pytest
import trio

from pm_engine.adapters.alerts.telegram import Telegram
from pm_engine.adapters.alerts.telegram_bot import Place, TelegramBot
from pm_engine.engine.records.halts import Cause, HaltKind
from pm_engine.telegram.listener import Listener, take_commands
from tests.kit.bot_api import TOKEN, BotApi, RefusalError
from tests.kit.rig import BuyOnce, wall

ADA, BOB, STRANGER, ALERTS_CHAT = 11, 12, 66, -100


@pytest.fixture
async def api():
    return BotApi(wall)


@pytest.fixture
def log(log):
    yield log
    assert TOKEN.partition(":")[2] not in "".join(log)


def bot_of(api):
    return TelegramBot.over(Telegram(httpx.URL("http://127.0.0.1"), TOKEN, str(ALERTS_CHAT), "paper"), api.transport)


@asynccontextmanager
async def listening(rig, api, strategy=None):
    async def positions():
        return rig.status()["positions"]

    async with rig.engine(strategy), trio.open_nursery() as nursery:
        nursery.start_soon(Listener(bot_of(api), [ADA, BOB], "paper", rig.controls, positions).run)
        await trio.sleep(5)
        yield
        nursery.cancel_scope.cancel()


async def ask(api, text, user=ADA, **options):
    """The bot's reply, or None."""
    before = len(api.messages)
    api.write(user, text, **options)
    await trio.sleep(2)
    return api.messages[-1] if api.messages[before:] else None


async def press(api, question, label, user=ADA):
    """The question's text afterwards."""
    api.press(user, question, label)
    await trio.sleep(2)
    return next(each["text"] for each in api.messages if each["message_id"] == question["message_id"])


def acts(rig):
    return rig.query("select who, what from acts")


async def test_a_drain_waits_for_one_press_by_whoever_asked(rig, api, autojump_clock):
    async with listening(rig, api):
        question = await ask(api, "/drain@traderbot", chat=ALERTS_CHAT)
        assert question["text"].startswith("Paper · Stop buying?")
        for other in BOB, STRANGER:
            await press(api, question, "Drain", other)
        assert (acts(rig), api.notices) == ([], ["Only whoever sent the command can answer it."])
        assert (await press(api, question, "Drain")).endswith("Drain is set.")
        rig.resume()
        await press(api, question, "Drain")

        cancelled, expired = await ask(api, "/drain"), await ask(api, "/drain")
        assert (await press(api, cancelled, "Cancel")).endswith("Nothing changed.")
        await press(api, cancelled, "Drain")
        await trio.sleep(60)
        await press(api, expired, "Drain")
        assert acts(rig) == [("Telegram user 11 (user11)", "set Drain"), ("a test", "lift Drain")]


async def test_resume_lifts_an_operators_drain_and_never_a_limits(rig, api, autojump_clock):
    async with listening(rig, api):
        rig.drain()
        assert "Drain is lifted" in await press(api, await ask(api, "/resume"), "Resume")
        rig.state.order_manager.halt(HaltKind.DRAIN, "it fell too far", wall(), Cause.MAX_DRAWDOWN)
        rig.drain()
        for _ in range(2):
            assert "it fell too far" in await press(api, await ask(api, "/resume"), "Resume")
            assert rig.state.gate.causes(HaltKind.DRAIN) == [Cause.MAX_DRAWDOWN]


async def test_status_names_the_positions_and_exit_sells_them(rig, api, autojump_clock):
    async with listening(rig, api, BuyOnce()):
        (position, *_) = held = rig.status()["positions"]
        status = (await ask(api, "/STATUS"))["text"]
        assert (status.startswith("Paper · Trading\n"), position["label"] in status) == (True, True)
        assert "No open position matches" in (await ask(api, "/exit atlantis"))["text"]
        assert "/exit all" in (await ask(api, "/exit"))["text"]
        assert f"Selling {position['label']}" in await press(api, await ask(api, f"/exit {position['id'][:8]}"), "Exit")
        await trio.sleep(5)
        assert len(rig.status()["positions"]) == len(held) - 1
        await press(api, await ask(api, "/exit all"), "Exit all")
        await trio.sleep(5)
        assert (rig.status()["positions"], rig.status()["halts"]) == ([], ["Drain"])


async def test_only_what_a_listed_user_has_just_written_to_this_bot_is_a_command(rig, api, log, autojump_clock):
    async with listening(rig, api):
        for text, options in [
            ("/status", {"user": STRANGER}),
            ("/status", {"user": STRANGER, "chat": ALERTS_CHAT}),
            ("/status", {"chat": -999}),
            ("/status@OtherBot", {"chat": ALERTS_CHAT}),
            ("/status", {"kind": "edited_message"}),
            ("/status", {"forward_origin": {"type": "hidden_user", "date": 1}}),
            ("/status", {"sender_chat": {"id": ALERTS_CHAT}, "chat": ALERTS_CHAT}),
            ("/status", {"entities": [{"type": "code", "offset": 0, "length": 7}]}),
            ("/status", {"date": "of another shape"}),
            ("no /status", {}),
        ]:
            assert await ask(api, text, **options) is None
        for _ in range(12):
            api.write(STRANGER, "\N{SUN WITH FACE}" * 2048)
        assert await ask(api, "/status")
        await trio.sleep(40)
        api.next_update = 7  # as after a quiet week
        assert await ask(api, "/status")
    assert sum("user 66 is not in alerts.telegram_users" in line for line in log) == 1


async def test_nothing_is_replayed_after_a_restart(rig, api, autojump_clock):
    async with listening(rig, api):
        question = await ask(api, "/exit all")
    api.press(ADA, question, "Exit all")
    api.write(ADA, "/drain")
    await trio.sleep(2)
    async with listening(rig, api):
        assert (acts(rig), api.updates) == ([], [])
        assert ("Send it again" in api.messages[-1]["text"], api.messages[-1]["buttons"]) == (True, {})


async def test_nothing_runs_late_after_an_outage(rig, api, log, autojump_clock):
    def unreachable(method):
        raise httpx.ConnectError(f"http://127.0.0.1/bot{TOKEN}/{method}")

    async with listening(rig, api):
        question = await ask(api, "/drain")
        api.trouble = unreachable
        api.press(ADA, question, "Drain")
        api.write(ADA, "/exit all")
        await trio.sleep(61)
        api.trouble = lambda method: None
        await trio.sleep(61)
        assert (acts(rig), "Send it again" in api.messages[-1]["text"]) == ([], True)
        assert (await press(api, await ask(api, "/drain"), "Drain")).endswith("Drain is set.")
    assert sum("cannot be read" in line for line in log) == 1


async def test_a_conflict_is_logged_and_a_pause_is_kept(rig, api, log, autojump_clock):
    def limit_once(limited, seconds):
        def trouble(method):
            if method == limited:
                api.trouble = lambda method: None
                api.calls.clear()
                raise RefusalError(429, f"Too Many Requests, bot{TOKEN}", retry_after=seconds)

        api.trouble = trouble

    async with listening(rig, api):
        await api.answer(f"/bot{TOKEN}/getUpdates", {"timeout": 1})
        api.has_webhook = True
        await trio.sleep(10)
        api.has_webhook = False
        assert sum("Give the engine a bot of its own" in line for line in log) == 2

        limit_once("getUpdates", 40)
        await trio.sleep(39)
        assert api.calls == []
        await trio.sleep(15)
        limit_once("sendMessage", 5)
        assert await ask(api, "/status") is None
        await trio.sleep(5)
        assert (len(api.messages), rig.core.snapshot.phase) == (1, "running")


async def test_the_settings_name_the_bot_and_its_users(rig, api, nursery):
    alerts = {"telegram_chat": ADA, "telegram_users": [ADA], "telegram_url": await api.listen(nursery)}
    async with rig.engine(alerts=alerts), trio.open_nursery() as listener:
        listener.start_soon(take_commands, rig.file, {"TELEGRAM_BOT_TOKEN": TOKEN}, rig.controls)
        await rig.controls.driver.until(lambda: rig.core.snapshot.phase == "running")
        api.write(BOB, "/drain")
        api.write(ADA, "/status")
        with trio.fail_after(60):
            while not api.messages:
                await trio.sleep(0.02)
        listener.cancel_scope.cancel()
    assert (api.messages[0]["chat_id"], "0 positions and 0 open orders" in api.messages[0]["text"]) == (ADA, True)


async def test_a_long_reply_is_cut_to_what_telegram_takes(api):
    await bot_of(api).reply(Place(ADA, 1), "@all " + "\N{SUN WITH FACE}" * 3000)
    assert (api.messages[0]["text"][-2:], "@all" in api.messages[0]["text"]) == ("\N{SUN WITH FACE}…", False)
