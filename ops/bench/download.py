"""Times `pm-engine download` from the simulator, as a whole process, at a usual size and at ten times that.

The rate limits set most of the wall time, so the CPU time is given too.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "pm_engine"]
HOUR = 3600


def timed(folder: str, options: list[str]) -> str:
    began = time.perf_counter()
    with subprocess.Popen([*COMMAND, "download", *options], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        said = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(said)
    stored = sum(path.stat().st_size for path in Path(folder, "history").rglob("*")) / 10**6
    fetched = "; ".join(re.findall(r"Fetched (.*)", said)) or "nothing"
    return (
        f"{time.perf_counter() - began:6.1f} s, {usage.ru_utime + usage.ru_stime:5.1f} s of CPU, "
        f"{usage.ru_maxrss / 1024:4.0f} MB of memory, {stored:5.1f} MB on disk: {fetched}"
    )


def measure(venue: str, hours: int) -> None:
    end = (time.time() // HOUR - 72) * HOUR  # the simulator has the past of resolved events alone
    first, last = (time.strftime("%FT%TZ", time.gmtime(at)) for at in (end - hours * HOUR, end))
    options = ["--tag", "highest-temperature", "--start", first, "--end", last]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pm-engine.toml").write_text(venue)
        for name, more in {"prices and trades": [], "again": [], "then books": ["--non-commercial", "--books"]}.items():
            print(f"{hours:4} hours, {name:18}{timed(folder, options + more)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=6)
    parser.add_argument("--cities", default="4")
    args = parser.parse_args()
    arguments = [*COMMAND, "sim", "--port", "0", "--events", "1", "--cities", args.cities]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as simulator:
        try:
            venue = ""
            while "tags = " not in venue and (line := simulator.stdout.readline()):
                venue += line
            for times in (1, 10):
                measure(venue, args.hours * times)
        finally:
            simulator.terminate()


if __name__ == "__main__":
    main()
