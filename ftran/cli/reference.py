"""`ftran help`: the reference, in a terminal."""

import shutil
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ftran.cli.common import TASKS, say
from ftran.errors import ExitCode
from ftran.wording import printable

if TYPE_CHECKING:
    from ftran.reference.topics import Topic

app = typer.Typer()

_NARROWEST, _WIDEST = 40, 100

_CONTENTS = """\
Topics:
  ftran help configuration  Every key of ftran.toml and of request types
  ftran help commands       Every command and option
  ftran help errors         Every exit code and error code

Or look up one name, in any letter case:
  ftran help record_id      A key
  ftran help daemon.listen  A key in a table
  ftran help guards         A table
  ftran help run            A command
  ftran help --max-errors   An option
  ftran help ID_REUSED      An error code
  ftran help 3              An exit code"""


def pages(root: Any) -> dict[str, "Topic"]:
    """By name, as they are read through."""
    from ftran.reference import codes, commands, keys

    listed = commands.with_shared_options(commands.page(root, TASKS))
    return {page.paths[0]: page for page in (keys.page(), listed, codes.page())}


@app.command("help", context_settings={"ignore_unknown_options": True})
def explain(
    context: typer.Context,
    name: Annotated[
        list[str] | None,
        typer.Argument(help="What to look up. Without it, the topics are listed.", show_default=False),
    ] = None,
) -> None:
    """Explain a configuration key, command, option, error code or exit code."""
    if not name:
        return say(_CONTENTS)
    from ftran.reference import commands, lookup

    root, size = context.find_root().command, shutil.get_terminal_size()
    width = min(max(size.columns - 1, _NARROWEST), _WIDEST)
    known = pages(root)
    if " ".join(name).lower() != "commands":
        known["commands"] = commands.page(root, TASKS)  # One command is shown with all its options.
    searched = [known["commands"], known["configuration"], known["errors"]]
    if not (lines := lookup.answer(searched, name, width)):
        close = lookup.suggestions(searched, name)
        hint = f"Did you mean {', '.join(close)}?" if close else "`ftran help` lists the topics."
        typer.echo(f"There is no key, command or code named {printable(' '.join(name))}.", err=True)
        typer.echo(f"HINT: {hint}", err=True)
        raise typer.Exit(ExitCode.USAGE)
    if sys.stdout.isatty() and len(lines) >= size.lines:
        import pydoc

        pydoc.pager("\n".join(lines) + "\n")
    else:
        say("\n".join(lines))
