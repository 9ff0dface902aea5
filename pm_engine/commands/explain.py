"""Explains what happened to an order, an operation, a position or a market, from what was stored."""

from pathlib import Path

from pm_engine.config.settings_file import read_settings
from pm_engine.stories.subjects import story_of


def explain(config: Path, subject: str) -> bool:
    found, lines = explanation_of(read_settings(config).data_dir, subject)
    print(*lines, sep="\n")
    return found


def explanation_of(folder: Path, subject: str) -> tuple[bool, list[str]]:
    """Whether exactly one thing matches the subject, and the lines that explain it."""
    story = story_of(folder, subject)
    return story.found, story.printed()
