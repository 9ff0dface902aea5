"""The jobs that time pm-engine and NautilusTrader from outside, and the strategies that each engine runs for them."""
