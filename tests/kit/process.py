"""The real command, as a user runs it."""

import subprocess
import sys
import threading
import time
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "pm_engine"]


def run(*arguments, cwd, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=100, check=False, **options)


def until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := holds()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


class Background:
    def __init__(self, process):
        self.process, self.output = process, ""
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.output += line

    def shows(self, text):
        until(lambda: text in self.output or not self._reader.is_alive())
        assert text in self.output

    def signal(self, number):
        self.process.send_signal(number)

    def exit_code(self):
        code = self.process.wait(60)
        self._reader.join()
        return code


@contextmanager
def started(*arguments, cwd, **options):
    command = [*COMMAND, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=cwd, **pipes, **options) as process:
        background = Background(process)
        try:
            yield background
        finally:
            process.kill()
            background.exit_code()


@contextmanager
def simulator(*arguments, cwd):
    """Yields the settings that the simulator prints."""
    with started("sim", "--port", 0, *arguments, cwd=cwd) as sim:
        sim.shows("tags = ")
        yield sim.output
