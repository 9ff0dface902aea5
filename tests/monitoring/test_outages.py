"""Destinations that fail, or limit the pace, for minutes to hours of a clock that the test moves."""

import time
from contextlib import suppress

import httpx
import pytest
import trio

from pm_engine.adapters.alerts import discord, telegram, webhook
from pm_engine.adapters.alerts.posting import DeliveryError
from pm_engine.engine.events import DeliveryTried
from pm_engine.outbox.alerts import destinations, send_test
from pm_engine.outbox.dispatcher import REJECTED_TEXT, AlertDispatcher
from tests.monitoring.alerting import Setup, alert, halt
from tests.monitoring.receiver import DISCORD_HOOK, LOGGED_OUT, PROXY_PAGE

TELEGRAM, WEBHOOK = 0, 1


@pytest.fixture
def setup(tmp_path, bot, hook, monkeypatch):
    monkeypatch.setattr(telegram, "PRIVATE_PAUSE_SECONDS", 0)
    monkeypatch.setattr(webhook, "PAUSE_SECONDS", 0)
    return Setup(tmp_path, bot, hook)


@pytest.fixture
def channel(setup, hook, mock_clock, monkeypatch):
    """Makes the webhook a Discord one, on loopback."""
    monkeypatch.setattr(discord, "DOMAINS", ["127.0.0.1"])
    setup.environment["ALERT_WEBHOOK_URL"] = hook.url + DISCORD_HOOK
    hook.discord.now = mock_clock.current_time
    return hook.discord


def start(setup, which, clock):
    """Starts delivery to one destination, and returns a function that runs it for so many minutes."""
    dispatcher = AlertDispatcher(
        setup.file, destinations(setup.file, setup.environment)[which], time.time(), setup.reporting
    )

    async def run(minutes):
        for _ in range(minutes):
            with suppress(DeliveryError):
                await dispatcher.deliver()
            clock.jump(60)

    return run


@pytest.mark.parametrize(
    ("which", "reply"),
    [
        (TELEGRAM, LOGGED_OUT),
        (TELEGRAM, PROXY_PAGE),
        (TELEGRAM, (400, {"ok": False, "description": "Bad Request: FROZEN_METHOD_INVALID"})),
        (WEBHOOK, PROXY_PAGE),
        (WEBHOOK, (400, "user_not_found")),
        (WEBHOOK, (422, "an unknown field")),
        (WEBHOOK, (410, "channel_is_archived")),
    ],
)
async def test_a_destination_that_rejects_everything_is_told_of_and_loses_nothing(
    which, reply, setup, mock_clock, bot, hook
):
    receiver, run = (bot, hook)[which], start(setup, which, mock_clock)
    receiver.answer(reply)
    setup.publish(halt(), alert("blocked", "exit_blocked"))
    await run(minutes=2)
    ((code, text, subject),) = setup.raised
    assert (code, subject, "Check" in text) == ("alerts_undelivered", ("telegram", "webhook")[which], True)

    receiver.recover()
    await run(minutes=3)
    assert ("PnlKillSwitch is set" in receiver.shown, "\nblocked" in receiver.shown) == (True, True)
    assert REJECTED_TEXT not in receiver.shown


@pytest.mark.parametrize("rejections", range(1, 6))
async def test_no_text_is_lost_whenever_the_rejections_end(rejections, setup, mock_clock, hook):
    run = start(setup, WEBHOOK, mock_clock)
    hook.trouble = lambda body: PROXY_PAGE if len(hook.tries) < rejections else None
    setup.publish(alert("one"), alert("two"))
    await run(minutes=5)
    assert [text for text in hook.texts if text != REJECTED_TEXT] == ["one", "two"]


async def test_a_refusing_destination_is_tried_ever_less_often_and_told_of_hourly(setup, mock_clock, hook):
    run = start(setup, WEBHOOK, mock_clock)
    hook.answer((404, "no_service"))
    setup.publish(alert("kept"))
    await run(minutes=61)
    assert len(hook.tries) == len([0, 1, 3, 7, 15, 30, 45, 60])
    assert (len(setup.raised), setup.counted.count("alerts_undelivered")) == (2, 61)
    assert setup.tries == [DeliveryTried("webhook", delivered=False)] * len(hook.tries)


async def test_trouble_that_may_pass_is_told_of_once_it_lasts(setup, mock_clock, hook):
    run = start(setup, WEBHOOK, mock_clock)
    for minutes, raised in ((5, 0), (5, 0), (6, 1)):
        hook.answer((503, "down"))
        setup.publish(alert(f"{len(hook.tries)}"))
        await run(minutes)
        hook.recover()
        await run(minutes=1)
        assert len(setup.raised) == raised
    assert len(hook.texts) == 3


async def test_a_long_pause_is_kept_and_told_of_at_once(setup, mock_clock, hook):
    run = start(setup, WEBHOOK, mock_clock)
    hook.answer((429, "slow down", [("Retry-After", "600")]))
    setup.publish(alert("kept"))
    await run(minutes=1)
    assert len(setup.raised) == 1
    hook.recover()
    await run(minutes=9)
    assert hook.texts == []
    await run(minutes=1)
    assert hook.texts == ["kept"]


async def test_a_full_discord_channel_delays_an_alert_by_a_minute(setup, mock_clock, channel, hook):
    run = start(setup, WEBHOOK, mock_clock)
    channel.saved_at = [trio.current_time()] * 30
    setup.publish(alert("one"))
    await run(minutes=2)
    assert (hook.texts, len(hook.tries), setup.raised) == (["one"], 2, [])


async def test_the_pace_is_within_a_discord_channels_limit(setup, channel, hook, mock_clock):
    destination = destinations(setup.file, setup.environment)[WEBHOOK]
    for _ in range(31):
        await send_test(destination)
        mock_clock.jump(destination.pause)
    assert len(hook.taken) == 31


@pytest.mark.parametrize("reply", [None, (204, None), (200, "a captive portal")])
async def test_a_message_that_discord_did_not_confirm_is_sent_again(reply, setup, mock_clock, channel, hook):
    run = start(setup, WEBHOOK, mock_clock)
    channel.fails_to_save = True
    hook.answer(reply)
    setup.publish(alert("one"))
    await run(minutes=1)
    channel.fails_to_save = False
    hook.recover()
    await run(minutes=2)
    assert hook.texts == ["one"]


async def test_a_deleted_discord_webhook_is_called_once_and_its_alerts_go_to_the_next(setup, mock_clock, channel, hook):
    run = start(setup, WEBHOOK, mock_clock)
    channel.deleted = True
    setup.publish(alert("one"))
    await run(minutes=20)
    setup.publish(alert("two"))
    await run(minutes=1)
    assert (len(hook.tries), "Set a new ALERT_WEBHOOK_URL" in setup.raised[0][1]) == (1, True)

    channel.deleted = False
    await start(setup, WEBHOOK, mock_clock)(minutes=1)
    assert hook.texts == ["one", "two"]


@pytest.mark.usefixtures("channel")
async def test_a_404_that_is_not_discords_own_is_tried_again(setup, mock_clock, hook):
    run = start(setup, WEBHOOK, mock_clock)
    hook.answer((404, "<html>Not Found</html>"))
    setup.publish(alert("one"))
    await run(minutes=1)
    hook.recover()
    await run(minutes=1)
    assert hook.texts == ["one"]


@pytest.mark.parametrize("path", [DISCORD_HOOK, DISCORD_HOOK.replace("/api", "/api/v6") + "/slack"])
async def test_a_forum_channel_is_named_and_takes_the_alerts_once_given_a_thread(
    path, setup, mock_clock, channel, hook
):
    run = start(setup, WEBHOOK, mock_clock)
    channel.forum = True
    setup.publish(alert("one"))
    await run(minutes=1)
    assert "?thread_id=" in setup.raised[0][1]

    setup.environment["ALERT_WEBHOOK_URL"] = f"{hook.url}{path}?thread_id=7&wait=false"
    await start(setup, WEBHOOK, mock_clock)(minutes=1)
    assert hook.texts == ["one"]


def test_discord_is_known_by_its_host():
    hosts = ["discord.com", "ptb.discord.com", "discordapp.com", "notdiscord.com", "discord.com.example"]
    assert [host for host in hosts if discord.is_discord(httpx.URL(host=host))] == hosts[:3]
