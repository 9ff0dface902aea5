"""Where a strategy's name leads: its latest positions and orders, each with a story of its own."""

from collections.abc import Iterator

from pm_engine.adapters.store.lineage import LineageReader
from pm_engine.engine.amounts import plain
from pm_engine.formatting.display import state_of
from pm_engine.stories.lines import Line, line, market_link, order_link, position_link, step, strategy_link
from pm_engine.stories.orders import terms_of


def tell_strategy(store: LineageReader, name: str) -> Iterator[Line]:
    yield line("heading", "Strategy ", strategy_link(name))
    yield line("fact", "`pm-engine status` has its figures. Its latest positions and orders follow, if it has any.")
    for position in store.of_strategy("positions", name):
        state = "closed" if position["closed_at"] else f"{plain(position['shares'])} held"
        opened = "Position ", position_link(position["id"]), " in ", market_link(position)
        yield step(position["opened_at"], *opened, f" ({state})")
    for order in store.of_strategy("orders", name):
        placed = "Order ", order_link(order["id"]), f": {terms_of(order)} of ", market_link(order)
        yield step(order["created_at"], *placed, f" ({state_of(order)})")
