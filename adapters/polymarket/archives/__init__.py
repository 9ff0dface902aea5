"""Reads market data that others recorded, and makes the market events of a history from it.

    Step                          Modules
    Open the inputs               `files`, and `reading`, which tells their kinds apart
    Find the records in each      `json_text`, `streams` and `shortcut` for JSON, and `csv_text`, `parquet` and
                                  `tables` for rows
    Make a message of each        `columns` says what a name means, `cells` reads a value, `records` makes the message,
                                  and `naming` finds the token for a slug
    Choose and sort the messages  `gathering`, with `filtering`, `timing`, `transactions`, `survey` and `spool`
    Make the market events        `plan` joins the survey to the Gamma rows of `catalogue`, and `composing` follows it

A backtest must not see the future: a message is only ever put later, and a market is listed without its result. Each
guess that fills a gap in the data is reported to the user.
"""
