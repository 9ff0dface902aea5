"""Commands by Telegram: `listener` takes them and asks for confirmation, and `commands` says what each does.

Only listed users are heard, and they can only stop buying, sell, and undo an operator's drain. Nothing is done without
a press of a button that this run offered to that user within the last minute. Offers are kept in memory alone, so no
command can be replayed after a restart, or be carried out late after an outage.
"""
