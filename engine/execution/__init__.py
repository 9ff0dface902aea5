"""Takes an order from a strategy's signal to its end. `OrderManager` joins the parts.

1. Admit (`admission`). A signal is checked against the gate, the ledger and the limits, and is refused or signed. A
   signed order enters the ledger at once, and a buy reserves its cash. Before that, a quote or a replacement waits for
   its turn in `requote_queue`, and a signal that must wait for a cancel is kept in `held_signals`.
2. Send (`order_queue`). The order leaves only after the commit that stores it, within the venue's rate limits. The
   gate is checked once more as it leaves.
3. Track (`tracker`). Replies and the user feed move it through the states of `records.order_states`, and its trades
   are booked as fills. Any report may come late, twice or never.
4. Reconcile (`reconciler`). The venue's open orders and trades are read regularly, to find what no report told.

What must hold:

- An order's id comes from its signed terms, so it is known, and stored, before the order is sent.
- A slot (see `OrderSpec.slot`) has at most one open order, and open sells never exceed the settled shares.
- No reply is not a rejection. An unknown order keeps its slot, and its cash or shares, until evidence decides it.
- A signal makes at most one order. An unknown sell may be sent again, but only as the same signed bytes.
- An order that has ended closes only once its fills are known. A fill that still comes later is booked all the same.
"""
