"""From a real store, over loopback, to Telegram and the webhook."""

import json
import logging
import shutil
import time

import pytest
import trio

from pm_engine.adapters.alerts import posting, telegram, webhook
from pm_engine.adapters.alerts.queue_file import QUEUE
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.engine.effects import Batch
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.cash import CashEntry, CashKind
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.ledger import Account
from pm_engine.engine.records.stored import Prune
from pm_engine.outbox import alerts, dispatcher
from pm_engine.outbox.alerts import check_alerts, destinations, send_alerts, send_test
from pm_engine.outbox.dispatcher import REJECTED_TEXT
from tests.formats.fixtures import RELEASES
from tests.kit.public_venue import PublicVenue
from tests.kit.rig import BuyOnce, Rig
from tests.monitoring.alerting import Setup, alert, halt
from tests.monitoring.receiver import HOOK, LOGGED_OUT, TOKEN

TRIPPED = (
    "PnlKillSwitch is set: a cause. Buying has stopped, and exits go on. "
    "To risk max_loss again: pm-engine resume PnlKillSwitch"
)


@pytest.fixture
def setup(tmp_path, bot, hook, monkeypatch):
    for module, name in (
        (telegram, "PRIVATE_PAUSE_SECONDS"),
        (webhook, "PAUSE_SECONDS"),
        (alerts, "LONGEST_PAUSE_SECONDS"),
    ):
        monkeypatch.setattr(module, name, 0.01)
    monkeypatch.setattr(alerts, "LAST_TRY_SECONDS", 30)
    return Setup(tmp_path, bot, hook)


async def eventually(holds):
    with trio.fail_after(60):
        while not holds():
            await trio.sleep(0.01)


async def test_a_halt_reaches_both_and_only_its_setting_makes_a_sound(setup, bot, hook):
    async with setup.sending():
        setup.publish(halt())
        await eventually(lambda: bot.taken and hook.taken)
        setup.publish(halt(active=False))
    assert hook.texts == [TRIPPED, "PnlKillSwitch is lifted: a cause"]
    assert [(body["chat_id"], body["disable_notification"]) for body in bot.taken] == [("42", False), ("42", True)]
    assert bot.shown.startswith("PAPER · critical · halt_set · ")
    assert hook.taken[0]["mode"] == "paper"


async def test_a_new_destination_hears_of_the_past_only_the_halts_that_hold(setup, hook):
    setup.publish(alert("old"), halt(HaltKind.DRAIN), halt(HaltKind.DRAIN, active=False), halt())
    await setup.start_and_stop()
    assert hook.texts == [TRIPPED]


async def test_a_restart_sends_what_a_crash_left_and_repeats_nothing(setup, bot, hook):
    async with setup.sending():
        setup.publish(alert("first"))
    setup.publish(alert("stored just before the crash"), alert("first"))
    await setup.start_and_stop()
    await setup.start_and_stop()
    assert hook.texts == ["first", "stored just before the crash"]
    assert len(bot.taken) == 2


async def test_a_restored_backup_gives_out_the_same_numbers_and_nothing_is_lost_or_repeated(setup, hook, tmp_path):
    database = setup.file.data_dir / "pm-engine.db"
    async with setup.sending():
        setup.publish(alert("before the backup"))
    setup.publish()  # a writer that closes last leaves all in the one file
    shutil.copy(database, tmp_path / "backup")
    setup.publish(alert("lost 1"), alert("lost 2"))
    await setup.start_and_stop()
    shutil.copy(tmp_path / "backup", database)
    setup.publish(alert("new 1"), alert("new 2"), alert("new 3"))
    await setup.start_and_stop()
    assert hook.texts == ["before the backup", "lost 1", "lost 2", "new 1", "new 2", "new 3"]


async def test_a_halt_that_a_restored_store_holds_without_news_is_told_once(setup, hook):
    await setup.start_and_stop()
    setup.publish(rows=[halt()])
    await setup.start_and_stop()
    await setup.start_and_stop()
    assert hook.texts == [TRIPPED]


async def test_retention_may_delete_the_last_entry_that_was_read(setup, hook):
    async with setup.sending():
        setup.publish(halt(), alert("pruned"))
    setup.publish(alert("later"), rows=[Prune(time.time())])
    await setup.start_and_stop()
    assert hook.texts == [TRIPPED, "pruned", "later"]


async def test_a_mailbag_that_cannot_be_read_or_written_silences_nothing(setup, hook, log):
    (setup.file.data_dir / "alerts-webhook.json").mkdir()
    async with setup.sending():
        setup.publish(alert("still heard"))
    assert hook.texts == ["still heard"]
    assert sum("alerts-webhook.json" in line for line in log) == 2


@pytest.mark.parametrize("trouble", ["silence", "hang up", (502, "Bad Gateway"), (200, "a captive portal")])
async def test_a_dead_destination_holds_up_no_other_and_catches_up(trouble, setup, bot, hook, log, monkeypatch):
    monkeypatch.setattr(posting, "DEADLINE_SECONDS", 1)
    bot.answer(trouble)
    async with setup.sending():
        setup.publish(alert("one"))
        await eventually(lambda: hook.taken and bot.tries)
        bot.recover()
        await eventually(lambda: bot.taken)
    assert "Alerts are reaching Telegram again" in log


async def test_a_stop_does_not_wait_for_a_silent_destination_and_the_next_start_delivers(setup, bot, monkeypatch):
    bot.answer("silence")
    monkeypatch.setattr(posting, "DEADLINE_SECONDS", 3600)
    monkeypatch.setattr(alerts, "LAST_TRY_SECONDS", 0.01)
    async with setup.sending():
        setup.publish(alert("kept"))
        await eventually(lambda: bot.tries)
    bot.recover()
    async with setup.sending():
        await eventually(lambda: "kept" in bot.shown)


async def test_a_pause_that_is_asked_for_is_kept_even_at_a_stop(setup, bot, hook):
    bot.answer((429, {"ok": False, "parameters": {"retry_after": 100}}))
    hook.answer((429, "slow down", [("Retry-After", "100")]))
    async with setup.sending():
        setup.publish(alert("one"))
        await eventually(lambda: bot.tries and hook.tries)
    assert (len(bot.tries), len(hook.tries)) == (1, 1)


@pytest.mark.parametrize(
    ("status", "answer", "fix"),
    [
        (401, {"description": f"Unauthorized: /bot{TOKEN}"}, "Check TELEGRAM_BOT_TOKEN"),
        (403, {"description": "Forbidden: bot was blocked by the user"}, "press Start"),
        (400, {"description": "Bad Request: chat not found"}, "Check alerts.telegram_chat"),
        (400, {"parameters": {"migrate_to_chat_id": -1009}}, "telegram_chat = -1009"),
        (*LOGGED_OUT, "Check that alerts.telegram_url"),
        (400, {"description": "Bad Request: the bot has already been closed"}, "Check that alerts.telegram_url"),
        (421, {"description": "Misdirected Request: unallowed token specified"}, "Check that alerts.telegram_url"),
    ],
)
async def test_a_wrong_set_up_is_named_without_its_secret_and_loses_nothing(
    status, answer, fix, setup, bot, hook, log, caplog
):
    caplog.set_level(logging.DEBUG)
    bot.answer((status, answer))
    hook.answer((404, f"no such hook: {HOOK}"))
    async with setup.sending():
        setup.publish(alert("kept"))
        await eventually(lambda: bot.tries and hook.tries)
    assert (len(bot.tries), len(hook.tries)) == (1, 1)
    assert any(fix in line for line in log)
    assert any("Check ALERT_WEBHOOK_URL" in line for line in log)
    stored = b"".join(path.read_bytes() for path in setup.file.data_dir.iterdir())
    assert "s3cret" not in f"{log} {caplog.text} {stored}"

    bot.recover()
    hook.recover()
    await setup.start_and_stop()
    assert (hook.texts, "kept" in bot.shown) == (["kept"], True)


async def test_a_message_that_is_objected_to_goes_without_its_text_and_holds_up_no_other(setup, bot, hook, log):
    bot.trouble = hook.trouble = lambda body: (400, {"description": "bad text"}) if "poison" in body["text"] else None
    async with setup.sending():
        setup.publish(alert("one"), alert("poison"), alert("two"))
        await eventually(lambda: "two" in bot.shown and "two" in hook.shown)
    assert hook.texts == bot.shown.split("\n")[1::2] == ["one", REJECTED_TEXT, "two"]
    assert (hook.alerts[1]["severity"], hook.alerts[1]["code"]) == ("error", "no_funds")
    assert (sum("was sent without its text" in line for line in log), setup.raised) == (2, [])


@pytest.mark.parametrize("written", sorted(RELEASES.glob("*/alerts-webhook.json")), ids=lambda path: path.parent.name)
async def test_what_a_release_left_waiting_is_sent_and_is_stored_under_the_same_names(written, setup, bot, hook):
    stored = json.loads(written.read_bytes())
    assert json.loads(QUEUE.to_json(QUEUE.from_json(written.read_bytes()))) == stored

    for name in ("alerts-webhook.json", "alerts-telegram.json"):
        shutil.copy(written, setup.file.data_dir / name)
    setup.publish(rows=[halt(), halt(HaltKind.EXCHANGE_ACCESS)])  # which the file has told of
    await setup.start_and_stop()
    texts = [message["text"] for message in (*stored["waiting"], stored["denial"])]
    assert sorted(hook.texts) == sorted(texts)
    assert all(text in bot.shown for text in texts)


async def test_in_a_flood_the_halt_goes_first_and_the_rest_is_sent_or_counted(setup, bot, hook, monkeypatch):
    monkeypatch.setattr(dispatcher, "ROWS_A_READ", 64)
    await setup.start_and_stop()
    setup.publish(*(alert(f"{number} 🌡" * 10) for number in range(300)), halt())
    async with setup.sending():
        await eventually(lambda: "left out" in bot.shown and "left out" in hook.shown)
    assert (hook.texts[0], hook.texts[-2], len(hook.texts)) == (TRIPPED, "299 🌡" * 10, 201)
    assert "left out: 101" in hook.texts[-1]
    assert len(bot.tries) == len(bot.taken) < 15


def trade_once(folder):
    async def trade():
        async with trio.open_nursery() as nursery:
            async with Rig(folder, PublicVenue(nursery)).engine(BuyOnce()) as rig:
                await trio.sleep(10)
                await rig.stop()
            nursery.cancel_scope.cancel()
        return rig

    return trio.run(trade, clock=trio.testing.MockClock(autojump_threshold=0))


def test_fills_come_if_wanted_and_each_kind_of_subject_leads_to_its_event(setup, bot, hook):
    setup.table["fills"] = True
    trio.run(setup.start_and_stop)
    rig = trade_once(setup.folder)
    order, trade, token, market = rig.query("select order_id, trade_id, token_id, market_id from fills")[0]
    subjects = {"order_came_back": order, "trade_failed": trade, "exit_blocked": token, "disputed": market}
    setup.publish(*(alert("it", code, subject) for code, subject in subjects.items()), alert("it", "blind_exit", "0"))
    trio.run(setup.start_and_stop)

    link = "https://polymarket.com/event/" + rig.query("select json_extract(listing, '$.slug') from events")[0]
    places = {alert["code"]: alert["market"] for alert in reversed(hook.alerts)}
    assert places.pop("blind_exit") is None
    assert places == {code: {"condition_id": market, "url": link, "rank": 1} for code in (*subjects, "fill")}
    assert set(bot.taken[0]["links"]) == {link}
    assert bot.shown.count("test: BUY 10 @ 0.42 Yes") == 1


def test_the_summary_comes_once_a_day_and_fills_do_not_unasked(setup, hook, monkeypatch):
    def run_at(now):
        monkeypatch.setattr(time, "time", lambda: now)
        trio.run(setup.start_and_stop)

    setup.table["daily_summary"] = "08:00"
    morning = 1_900_000_000 // 86_400 * 86_400 + 8 * 3600  # the rig trades later that day
    run_at(morning + 1)
    trade_once(setup.folder)
    for later in (86_399, 86_400, 90_000, 2 * 86_400):
        run_at(morning + later)
    assert [text.partition(". ")[0] for text in hook.texts] == [
        f"The last 24 hours: $0.00 realized, {fills}" for fills in ("1 fill", "0 fills")
    ]
    assert "-$0.20 open on 1 position" in hook.texts[0]


def test_the_summary_gives_the_income_of_the_day_and_in_all(setup, hook, monkeypatch):
    setup.table["daily_summary"] = "08:00"
    morning = 1_900_000_000 // 86_400 * 86_400 + 8 * 3600
    paid = [
        CashEntry(id=1, kind=CashKind.REWARD, cash=30_000_000, at=morning - 60),
        CashEntry(id=2, kind=CashKind.YIELD, cash=2_000_000, at=morning + 60),
        CashEntry(id=3, kind=CashKind.DEPOSIT, cash=500_000_000, at=morning + 60),
    ]
    with open_store(setup.file.data_dir, "paper") as store:
        store.commit(Batch([*paid, Account(entered={entry.kind: entry.cash for entry in paid})]))
    for now in (morning + 1, morning + 86_400):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        trio.run(setup.start_and_stop)
    assert "Income besides: $2.00 in those hours, and $32.00 in all. Cash $532.00." in hook.texts[-1]


async def test_a_login_in_the_webhooks_url_is_used(setup, hook):
    setup.environment["ALERT_WEBHOOK_URL"] = hook.url.replace("//", "//me:p%40ss@") + HOOK
    await send_test(destinations(setup.file, setup.environment)[1])
    assert hook.tries[0]["Authorization"] == "Basic bWU6cEBzcw=="


async def test_without_the_settings_nothing_runs_whatever_the_environment_holds(setup):
    setup.table = {}
    await send_alerts(setup.file, setup.environment, setup.reporting)
    assert not list(setup.file.data_dir.glob("alerts*"))


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        *(("TELEGRAM_BOT_TOKEN", token) for token in ("", "s3cret", "bot1:s3cret", "1:s3cret/x", "1:s3creté")),
        *(("ALERT_WEBHOOK_URL", url) for url in ("", "s3cret", "ftp://localhost/s3cret", "http:///s3cret")),
        *(("ALERT_WEBHOOK_URL", f"http://localhost{rest}") for rest in (":s3cret", ":99999/s3cret", "/s3cret x")),
    ],
)
def test_a_secret_that_cannot_work_is_refused_and_not_repeated(variable, value, setup):
    with pytest.raises(RefusedError, match=variable) as refusal:
        check_alerts(setup.file, setup.environment | {variable: value})
    assert "s3cret" not in str(refusal.value)


def test_fills_with_nowhere_to_go_are_refused(setup):
    setup.table = {"fills": True}
    with pytest.raises(RefusedError, match="nowhere"):
        check_alerts(setup.file, setup.environment)
