"""Polymarket, over HTTP and WebSocket. It turns the venue's messages into the engine's records, and decides nothing.

- Public data: `gamma` and `rows` (listings), `market_data` and `frames` (books), `rtds` (trades).
- Orders: `signing`, `orders`, and `replies`, which says what a reply proves. `session` authenticates.
- The wallet: `account`, `account_events`, `data_api`, `access`, `wallets`.
- The chain: `chain`, `abi`, `contracts`, `approvals`, `redeeming` and `receipts`.
- Transactions: `transactions`, `contract_calls`, `neg_risk_ids`, `relayer`, and `sending`, which signs and proves them.
- Transport: `connections`, `proxy`, `http`, `websocket`, `trio_socket`, `market_socket`.

Three things must hold. A failure of the network or the venue is a VenueError whose text holds no secret. NotSentError
is raised only for a request that certainly never left. An answer that is missing or not understood is never read as a
refusal, or as a balance of zero.
"""
