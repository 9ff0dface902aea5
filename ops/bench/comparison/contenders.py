"""How each engine is started: live against the stand-in, or in a backtest of the folder's capture."""

import json
from pathlib import Path
from typing import NamedTuple

import attrs
from kit.engine import write_settings
from kit.processes import ENGINE, run_to_end

from pm_engine.adapters.store.folder import reading
from pm_engine.adapters.store.result_rows import ORDER_COLUMNS, order_rows

HERE = Path(__file__).parent.absolute()
AMPLE = 10**7  # dollars, so that no limit refuses an order
RISK = dict.fromkeys(("max_order", "max_market", "max_total", "max_loss"), AMPLE)
Terms = tuple[str, float, float]  # an order's token, price and shares


class Backtest(NamedTuple):
    load_seconds: float
    run_seconds: float
    orders: list[Terms]
    filled: float  # shares


@attrs.frozen
class Ours:
    """pm-engine, with its defaults but for the limits. A backtest and an import are each timed as a whole process."""

    name = "pm-engine"
    shards: int = 1
    heartbeat: bool = True

    def prepare_live(self, folder: Path, urls: dict[str, str]) -> list[str]:
        """Returns the command."""
        wallet = {"type": "eoa", "heartbeat": self.heartbeat}
        write_settings(
            folder, mode="live", shards=self.shards, venue=urls, wallet=wallet, risk=RISK, strategy=_strategy("Cued")
        )
        return [*ENGINE, "run"]

    def backtest(self, folder: Path, strategy: str) -> Backtest:
        write_settings(folder, paper={"cash": AMPLE}, risk=RISK, strategy=_strategy(strategy))
        loading = run_to_end([*ENGINE, "import", "frames.jsonl", "--markets", "events.json"], folder)
        run = run_to_end([*ENGINE, "backtest", "--save", "saved"], folder)
        with reading(folder / "saved") as store:
            orders = [dict(zip(ORDER_COLUMNS, row, strict=True)) for row in order_rows(store)]
        terms = [(order["token_id"], order["price"], order["shares"]) for order in orders]
        return Backtest(loading.seconds, run.seconds, terms, sum(order["filled"] for order in orders))


@attrs.frozen
class Peer:
    """NautilusTrader. It times its own loading and run, so its start and its imports are not counted."""

    name = "NautilusTrader"
    python: Path

    def prepare_live(self, folder: Path, urls: dict[str, str]) -> list[str]:
        return [str(self.python), str(HERE / "peer.py"), "live", json.dumps(urls)]

    def backtest(self, folder: Path, strategy: str) -> Backtest:
        run_to_end([str(self.python), str(HERE / "peer.py"), "backtest", strategy], folder)
        result = json.loads((folder / "output").read_text().splitlines()[-1])
        return Backtest(**result | {"orders": list(map(tuple, result["orders"]))})


Contender = Ours | Peer


def _strategy(name: str) -> list[dict[str, str]]:
    return [{"use": f"{HERE / 'our_strategies.py'}:{name}"}]
