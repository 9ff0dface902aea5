"""The page of commands, from the same definitions as `--help`."""

import inspect
import re

import click

from ops.reference.page import Page, anchor
from pm_engine.cli import SECTIONS, app


def commands_page() -> Page:
    page = Page(
        "Commands",
        "`pm-engine COMMAND --help` prints the same. Exit code 78 means that the settings, the store or an input was "
        "refused, so that trying again will not help.",
    )
    top = click.Context(app, info_name="pm-engine", **app.context_settings)
    for section in SECTIONS:
        page.heading(2, section.name)
        page.table(
            ["Command", "Does"],
            (
                [f"[`{name}`](#{anchor(f'pm-engine {name}')})", command.get_short_help_str(200)]
                for name, command in section.commands.items()
            ),
        )
        for name, command in section.commands.items():
            _write(page, f"pm-engine {name}", click.Context(command, top))
    return page


def _write(page: Page, path: str, context: click.Context) -> None:
    command = context.command
    page.heading(3, f"`{path}`")
    page.code("text", " ".join([path, *command.collect_usage_pieces(context)]))
    for paragraph in page.described(path, inspect.cleandoc(command.help or "")).split("\n\n"):
        if paragraph.startswith("\b"):  # click's mark for lines that it must not rewrap
            page.code("text", inspect.cleandoc(paragraph.removeprefix("\b")))
        else:
            page.prose(_with_code(paragraph))
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    page.table(["Option", "Default", "Meaning"], (_row(page, path, option, context) for option in options))
    for name, inner in getattr(command, "commands", {}).items():
        _write(page, f"{path} {name}", click.Context(inner, context))


def _row(page: Page, path: str, option: click.Option, context: click.Context) -> list[str]:
    spelling = ", ".join([*option.opts, *option.secondary_opts])
    has_choices = isinstance(option.type, click.Choice)
    if not option.is_flag:
        spelling += " " + ("NAME" if has_choices else option.make_metavar(context).removesuffix(" RANGE"))
    extra = option.get_help_extra(context)
    default = "Required" if option.required else f"`{extra['default']}`" if "default" in extra else ""
    meaning = _with_code(option.help or page.described(f"{path} {option.opts[0]}", None))
    if has_choices:
        meaning += f" One of {', '.join(f'`{choice}`' for choice in option.type.choices)}."
    if "range" in extra:
        meaning += f" Range: `{extra['range']}`."
    return [f"`{spelling}`", default, meaning]


def _with_code(text: str) -> str:
    """Help is plain text, in which an option has no backticks."""
    return re.sub(r"(`[^`]*`)|(?<![\w-])(--[a-z][\w-]*)", lambda found: found[1] or f"`{found[2]}`", text)
