"""Installs pm-engine as a user does, and runs the demo and a backtest: python ops/installs.py [PYTHON...]

With each Python, it installs once from a wheel and once from a git URL, with no extras and no constraints file. So it
needs the package index, and shows whether the newest dependencies still work. Both hold the last commit.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]
# PYTHONPATH could lead back to the checkout, and PIP_CONSTRAINT would pin the dependencies.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PIP_CONSTRAINT")}
DEMO_SECONDS = 10


class CheckError(Exception):
    """A step failed. The text says which, and what it printed."""


def main(pythons: list[str]) -> int:
    failures = 0
    with tempfile.TemporaryDirectory(prefix="pm-engine-installs-") as name:
        scratch = Path(name)
        url = f"git+{ROOT.as_uri()}@{run(ROOT, 'git', 'rev-parse', 'HEAD').strip()}"
        run(scratch, sys.executable, *PIP, "wheel", "--no-deps", url)
        [wheel] = scratch.glob("*.whl")
        for python in pythons:
            for kind, source in {"a wheel": str(wheel), "a git URL": url}.items():
                try:
                    result = install_and_run(python, source, Path(tempfile.mkdtemp(dir=scratch)))
                except CheckError as error:
                    failures += 1
                    result = f"FAILED. {error}"
                print(f"{python}, from {kind}: {result}", flush=True)
    return 1 if failures else 0


def install_and_run(python: str, source: str, folder: Path) -> str:
    run(ROOT, python, "-m", "venv", folder / "venv")
    installed_python, command = folder / "venv/bin/python", folder / "venv/bin/pm-engine"
    run(folder, installed_python, *PIP, "install", source)
    if " fill " not in (demo := run(folder, command, "demo", "--for", DEMO_SECONDS, "--history", "history")):
        raise CheckError(f"The demo had no fill:\n{demo}")
    run(folder, command, "init")
    backtest = json.loads(run(folder, command, "backtest", "--json", "--report", "report.html", with_log=False))
    if not backtest["fills"]:
        raise CheckError(f"The backtest had no fill:\n{backtest}")
    version = run(folder, installed_python, "--version").strip()
    return f"ok on {version}, with {backtest['fills']} fills in a backtest of {backtest['frames']:,} frames"


def run(folder: Path, *arguments: object, with_log: bool = True) -> str:
    """Returns what the command printed, and its standard error too if `with_log`."""
    command = list(map(str, arguments))
    try:
        done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    except OSError as error:
        raise CheckError(f"{command[0]} cannot be run: {error.strerror}") from None
    if done.returncode or "Traceback" in done.stderr:
        raise CheckError(f"`{shlex.join(command)}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr if with_log else done.stdout


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:] or [sys.executable]))
    except CheckError as error:
        sys.exit(str(error))
