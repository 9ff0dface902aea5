"""An optional copy of the outbox in ClickHouse, for queries. Trading never reads it."""
