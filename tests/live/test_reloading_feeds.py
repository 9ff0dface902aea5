"""The feeds' sockets follow what a reload of the parameters declares."""

import trio

from pm_engine.app.reloading import Reloader
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import read_settings
from pm_engine.engine.events import PricesRead
from tests.kit.feeds import feed_alerts, sockets, submitted

STRATEGY = """
import attrs
from pm_engine import Strategy, feeds

@attrs.define
class Chooses(Strategy):
    coin: str = "btc"
    twap: bool = False

    def inputs(self):
        return {"price": feeds.price(self.coin, twap=self.twap)} if self.coin else {}

    def on_tick(self, ctx):
        pass
"""


async def test_a_reload_changes_the_subscriptions_and_closes_a_socket_that_is_not_needed(autojump_clock, rig):
    def write(params):
        venue = "\n".join(f'{key} = "{url}"' for key, url in rig.settings["venue"].items())
        path.write_text(f'[venue]\n{venue}\n[[strategy]]\nuse = "chooses.py"\nparams = {{ {params} }}\n')
        return read_settings(path)

    async def reload(params):
        """The symbols that are heard afterwards."""
        write(params)
        reloader.reload()
        await trio.sleep(2)
        reads.clear()
        await trio.sleep(5)
        return {read.series.symbol for read in reads}

    rig.world.prices.set("btc", 60_000)
    rig.world.prices.set("eth", 3000)
    (rig.folder / "chooses.py").write_text(STRATEGY)
    path = rig.folder / "pm-engine.toml"
    file = write("")
    async with rig.running(specs=load_strategies(file)):
        reloader = Reloader(rig.controls.driver, file)
        reads = submitted(rig, PricesRead)
        assert await reload('coin = "eth"') == {"eth/usd"}
        assert await reload("twap = true") == set()
        assert "CHAINLINK_API_KEY is not set" in str(feed_alerts(rig))
        assert (await reload('coin = ""'), sockets(rig, "price")) == (set(), [])
        assert await reload("") == {"btc/usd"}
