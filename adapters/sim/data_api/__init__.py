"""The Data API: what an indexer of the chain knows. It sees confirmed trades, and no order ids."""
