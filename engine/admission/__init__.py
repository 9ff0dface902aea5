"""The one stage that decides whether an intent becomes an order."""
