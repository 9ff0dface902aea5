"""What a long run prints as it goes, and at its end."""

import resource
import time

from tests.soak.census import BYTES, TASKS


def print_period(period, census, totals):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    store = f"The store: {totals['bytes of store']:,} bytes. " if "bytes of store" in totals else ""
    print(
        f"{period}: the engine holds {census[BYTES]:,} bytes in {census[TASKS]} tasks, after {totals['orders']:,} "
        f"orders and {totals['redeemed']} redemptions. {store}"
        f"The process: {peak} MB, {time.process_time():.0f} s of CPU",
        flush=True,
    )


def print_end(census, totals, grown):
    print("In all:", ", ".join(f"{name} {count:,}" for name, count in totals.items()))
    for name, sizes in grown.items():
        print(f"Growing: {name}", *sizes)
    print(f"{len(grown)} of {len(census):,} measures keep growing, after {time.process_time():.0f} s of CPU.")
