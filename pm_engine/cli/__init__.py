"""The command line: each command's options and help, with one module for each section of `--help`.

The work is in `pm_engine.commands`. Each command imports it only when run, so that `--help` and `status` answer at
once.
"""

import io
import sys

import click

from pm_engine.cli import by_hand, history, intervening, project, replaying, results, trading
from pm_engine.engine.errors import DiskError, RefusedError, VenueError

EXIT_REFUSED = 78


class _CommandGroup(click.Group):
    """Exits with the code that a command returns, and prints a foreseen error as one plain line."""

    def invoke(self, ctx: click.Context) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a market's name can hold what this terminal's encoding cannot
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            ctx.exit(super().invoke(ctx) or 0)
        except (RefusedError, VenueError, DiskError) as error:
            from pm_engine.formatting.display import printable

            print("pm-engine:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
            ctx.exit(EXIT_REFUSED if isinstance(error, RefusedError) else 1)
        except KeyboardInterrupt:
            ctx.exit(130)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section in SECTIONS:
            with formatter.section(section.name or ""):
                formatter.write_dl([(name, each.get_short_help_str(100)) for name, each in section.commands.items()])


SECTIONS = [each.section for each in (project, trading, intervening, by_hand, replaying, history, results)]


@click.group(
    cls=_CommandGroup,
    commands={name: command for section in SECTIONS for name, command in section.commands.items()},
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="pm-engine", message="%(package)s %(version)s")
def app() -> None:
    """Runs trading strategies on Polymarket, unattended."""
