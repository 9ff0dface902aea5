"""What the engine owns, and the rules that keep that record true to the wallet.

- `ledger` holds the orders, fills, positions and cash, and states their invariants. `arithmetic` has its sums.
- `calls` says what a split, merge or convert is to move, and `movements` books what it did.
- `holdings` compares the positions with the wallet's balances.
- `payouts` turns positions in resolved markets into cash.
- `transactions` holds the wallet's transactions that may still run, and `by_hand` reads the owner's.
- `backlog` spreads work that grows with the portfolio over several cycles.

Only the ledger changes a position or the cash. The other modules decide what is to be booked, and call it.
"""
