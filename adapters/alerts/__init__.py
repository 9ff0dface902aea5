"""Alerts for a person, sent by Telegram or by webhook.

`codes` gives each alert its severity. `queue` turns the outbox's events into messages, and suppresses repeats and
floods; `queue_file` stores that queue. `telegram`, `webhook` and `discord` format and send a batch, and `outage` times
the retries. `pm_engine.outbox.dispatcher` drives them all. `telegram_bot` reads the commands that `pm_engine.telegram`
carries out.

No error or log line may hold a destination's URL or token. Text from the venue is escaped, so that it cannot mention
anyone or forge a second alert.
"""
