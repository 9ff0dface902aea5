"""The exchange: API keys, signed orders, funds, matching, settlement and the user channel."""
