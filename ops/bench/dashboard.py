"""Times how long the dashboard takes to open in Chromium, on an engine that holds 1,000 positions in moving markets."""

import argparse
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from history import add_history
from kit.processes import ENGINE, BenchmarkError, running, wait_until
from playwright.sync_api import Browser, sync_playwright

from pm_engine.adapters.operator.access import link_to

PAST_ORDERS, OPENINGS = 100_000, 9
OFFLINE = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
STRATEGY = """
from pm_engine import Buy, Strategy

class Collector(Strategy):
    def on_tick(self, ctx):
        for outcome in ctx.outcomes:
            if outcome.ask and not outcome.held and not outcome.orders:
                return Buy(outcome, price=outcome.ask, shares=max(5, 2 // outcome.ask), order_type="FAK")
"""
SETTINGS = """
operator.listen = "127.0.0.1:0"
paper.cash = 1e6
risk = {max_order = 25, max_market = 50, max_total = 1e6, max_loss = 1e6}
strategy = [{use = "collector.py"}]
"""
# Milliseconds from asking for the page until the frame after its positions were drawn.
WATCH = """window.opened = new Promise((resolve) => new MutationObserver(() => {
    if (document.querySelector("#positions tbody tr")) requestAnimationFrame(() => resolve(performance.now()));
}).observe(document, { subtree: true, childList: true }));"""


@contextmanager
def holding(folder: Path, positions: int) -> Iterator[str]:
    """Yields the link to a running engine that has bought so many positions, and has a long past."""
    (venue := folder / "venue").mkdir()
    data = folder / "data"
    with running([*ENGINE, "sim", "--port", "0", "--events", str(positions // 10), "--days", "0"], venue):
        wait_until(lambda: "tags = " in (venue / "log").read_text(), "the simulator")
        (folder / "collector.py").write_text(STRATEGY)
        (folder / "pm-engine.toml").write_text(SETTINGS + (venue / "log").read_text())
        with running([*ENGINE, "run", "--position-limit", str(positions)], folder) as engine:
            wait_until(lambda: "was reached" in (folder / "log").read_text(), "the positions", seconds=600)
            engine.terminate()
            engine.wait()
        add_history(data, PAST_ORDERS)
        with running([*ENGINE, "run"], folder):
            wait_until(lambda: "phase running" in (folder / "log").read_text().lower(), "the restart")
            yield link_to(data)


def seconds_to_open(browser: Browser, link: str, positions: int) -> float:
    """With an empty cache."""
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.add_init_script(WATCH)
        page = context.new_page()
        page.goto(link)
        seconds = page.evaluate("opened") / 1000
        if f"{positions:,}" not in (heading := page.locator("#positions h2").text_content()):
            raise BenchmarkError(f"The page shows {heading}.")
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--positions", type=int, default=1000)
    positions = parser.parse_args().positions
    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        parser.error("it needs chromium-headless-shell or chromium on PATH")
    with tempfile.TemporaryDirectory() as name, holding(Path(name), positions) as link, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        first, *later = (seconds_to_open(browser, link, positions) for _ in range(OPENINGS + 1))
    print(f"{positions:,} positions and {PAST_ORDERS:,} past orders")
    print(f"The first opening after a start, which loads the web server: {first:.2f} s")
    print(f"Later ones: {statistics.median(later):.2f} s, from {min(later):.2f} to {max(later):.2f}")


if __name__ == "__main__":
    main()
