"""The environment variables that hold the engine's secrets. A worker process needs none of them."""

WALLET_PREFIX = "POLYMARKET_"
BOT_TOKEN = "TELEGRAM_BOT_TOKEN"
WEBHOOK_URL = "ALERT_WEBHOOK_URL"
CLICKHOUSE_USER = "CLICKHOUSE_USER"
CLICKHOUSE_PASSWORD = "CLICKHOUSE_PASSWORD"
CHAINLINK_KEY = "CHAINLINK_API_KEY"


def is_engine_secret(name: str) -> bool:
    others = (BOT_TOKEN, WEBHOOK_URL, CLICKHOUSE_USER, CLICKHOUSE_PASSWORD, CHAINLINK_KEY)
    return name.startswith(WALLET_PREFIX) or name in others
