"""Follows a page of the manual as a reader would: saves its files, runs its commands, and compares their output.

A Python or TOML block whose first line is a comment with a file name is that file. In a `console` block, a line that
starts with `$` is a command, and the lines under it must appear in its output, in that order. `...` stands for lines
that are left out, or for the rest of a line. `^C` interrupts the command once the lines above it have appeared.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack, contextmanager, suppress

from tests.kit.process import COMMAND, Background, until

PROGRAMS = {"pm-engine": COMMAND, "make": COMMAND, "python": [sys.executable]}  # `make demo` is `pm-engine demo`
ANY_PORTS = '[operator]\nlisten = "127.0.0.1:0"\nmetrics_listen = "127.0.0.1:0"\n'
POSITION_ID = r"\bp-[0-9a-f]{16}\b"

# What differs from one run to the next, in the order in which it is masked.
VARYING = [
    r"(?i)(Will the )?highest temperature in .*?\?",
    r"highest-temperature-in-[\w-]+",
    r"#token=\S+",
    r"(?<!\S)/\S+",  # a path
    rf"\b0x[0-9a-fA-F]+|{POSITION_ID}|\b[0-9a-f]{{64}}\b",
    r"[-+]?\$?\d([\d,.]*\d)?( ?[kMG]B)?",
    r"(?<=#)(-#)?°[CF]( or (below|higher))?",
]


def masked(line):
    for pattern in VARYING:
        line = re.sub(pattern, "#", line)
    line = re.sub(r"(# [a-z]+?)s\b", r"\1", line)  # "1 fill" and "2 fills"
    return " ".join(line.split())


def first_missing(shown, output):
    """The first line that the page shows and the output lacks, or None."""
    lines = map(masked, output.splitlines())
    for line in shown:
        start, cut_short, _ = masked(line).partition(" ...")
        if start not in ("", "...") and not any(
            each.startswith(start) if cut_short else each == start for each in lines
        ):
            return line
    return None


def fences(page):
    """The language and the text of each block of code."""
    return [
        (kind, textwrap.dedent(text)) for kind, text in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL)
    ]


def file_name(text):
    return (named := re.match(r"# (\S+\.\w+)\n", text)) and named[1]


def save_files(page, folder):
    for kind, text in fences(page):
        if kind in ("python", "toml") and (name := file_name(text)):
            (folder / name).write_text(text)


class Reader(ExitStack):
    """`pm-engine sim` stays up until the end, and what it printed is pasted at the end of every later settings file."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.commands = []
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("POLYMARKET_")}
        self._pasted = ""
        self._last_output = ""

    def follow(self, page):
        for kind, text in fences(page):
            if kind == "console":
                for step in re.split(r"(?m)^\$ ", text)[1:]:
                    command, *shown = step.splitlines()
                    self._type(command, shown)
            elif name := file_name(text):
                (self.folder / name).write_text(text + self._pasted if kind == "toml" else text)

    def _type(self, command, shown):
        self.commands.append(command)
        if own_position := re.search(POSITION_ID, self._last_output):  # a reader would copy the id that they were shown
            command = re.sub(POSITION_ID, own_position[0], command)
        match shlex.split(command):
            case ["cd", folder]:
                self.folder /= folder
            case ["export", *_]:
                printed = subprocess.check_output(["sh", "-c", f"{command}; env -0"], env=self._environment, text=True)
                self._environment = dict(each.split("=", 1) for each in printed.split("\0") if each)
            case ["pm-engine", "sim", *_] as words:
                simulator = self.enter_context(self._started([*words, "--port", "0"]))
                simulator.shows("tags = ")
                self._compare(command, shown, simulator.output)
                self._pasted = simulator.output + ANY_PORTS
            case words:
                self._run(words, shown)

    def _run(self, words, shown):
        command = shlex.join(words)
        with self._started(words) as running:
            if "^C" in shown:
                before = shown[: shown.index("^C")]
                with suppress(AssertionError):  # the comparison names the line that never came
                    until(lambda: running.process.poll() is not None or not first_missing(before, running.output))
                running.signal(signal.SIGINT)
            assert running.exit_code() == 0, f"`{command}` failed:\n{running.output}"
        self._compare(command, [line for line in shown if line != "^C"], running.output)
        self._last_output = running.output

    @staticmethod
    def _compare(command, shown, output):
        missing = first_missing(shown, output)
        assert missing is None, f"The page shows\n{missing}\nbut `{command}` printed\n{output}"

    @contextmanager
    def _started(self, words):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [*PROGRAMS[words[0]], *words[1:]]
        with subprocess.Popen(command, cwd=self.folder, env=self._environment, **pipes) as process:
            running = Background(process)
            try:
                yield running
            finally:
                process.kill()
                running.exit_code()
