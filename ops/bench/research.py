"""Times `pm_engine.backtest`, its frames and the queries of `History`, on made-up hourly prices of two sizes."""

import resource
import runpy
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas

import pm_engine
from pm_engine import Buy, Context, Input, Strategy
from pm_engine.history import History

MARKETS = (100, 1000)
FRAMES = ("fills", "orders", "positions", "equity", "notes", "events")
make_history = runpy.run_path(str(Path(__file__).parents[2] / "examples/made_up_history.py"))["make_history"]


class Follower(Strategy):
    inputs = {"fair": Input(lambda event: None, every=60)}  # noqa: RUF012

    def on_market(self, ctx: Context) -> Iterator[Buy]:
        yes, fair = ctx.outcomes[0], ctx.inputs["fair"].value
        if fair and yes.ask and yes.ask < fair and not ctx.state:
            ctx.state["tried"] = True
            yield Buy(yes, price=yes.ask, cash=5, order_type="FAK")


def timed(what: str, work: Callable[[], object]) -> object:
    began = time.process_time()
    result = work()
    print(f"  {what:<28}{time.process_time() - began:7.2f} s of CPU")
    return result


def measure(history: History) -> None:
    quotes = timed("quotes of every market", lambda: history.quotes().frame())
    timed("hourly midpoints", lambda: history.midpoints(every=3600))
    timed("every book, each hour", lambda: history.books(None, quotes["at"]).frame())
    inputs = pandas.DataFrame({"at": quotes["at"], "event": quotes["event"], "fair": 0.6})
    result = timed(
        f"backtest, {len(inputs):,} inputs",
        lambda: pm_engine.backtest(Follower(), history, inputs=inputs, risk={"max_loss": 1e6}),
    )
    timed(f"frames, {result.summary['fills']:,} fills", lambda: [getattr(result, name) for name in FRAMES])
    timed("report", lambda: result.report)
    print(f"  {'peak memory':<28}{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:7.0f} MB")


if __name__ == "__main__":
    for markets in MARKETS:
        with tempfile.TemporaryDirectory() as folder:
            make_history(folder, days=markets)
            print(f"{markets:,} markets")
            measure(History(folder))
