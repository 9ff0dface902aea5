"""Reads the examples in a page of the manual."""

import re
import textwrap


def blocks(page, language):
    return [textwrap.dedent(block) for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def save_files(page, folder):
    """A block whose first line is a comment with a file name is that file."""
    for block in blocks(page, "(?:python|toml)"):
        if named := re.match(r"# (\S+\.\w+)\n", block):
            (folder / named[1]).write_text(block)
