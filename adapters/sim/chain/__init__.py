"""Polygon, as far as trading sees it: balances, approvals, splits, merges, conversions and redemptions.

`state` holds what each address has. A transaction comes from an EOA through the node (`rpc`), or from another kind of
wallet through the `relayer`. `miner` decides when it runs, and `nonces` what it does to the wallet's nonce. `calls`
runs each of its calls in an `execution`, which applies all of them or none. A mined block never changes.
"""
