"""A stand-in for the public archive of the market channel: one Parquet file an hour, for all the markets of the past.

`messages` says what the channel carried in an hour, `parquet` writes that in each layout, and `host` serves the
files. Only `parquet` needs pyarrow, and it is imported when a file is first asked for.
"""
