"""The real command line, as a table of its commands."""

import typer

from ftran.cli.main import app


def _commands_in(group):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from ((f"{name} {inner}", found) for inner, found in _commands_in(command))
        else:
            yield name, command


COMMANDS = dict(_commands_in(typer.main.get_command(app)))


def options_of(name):
    """Each option's spellings, the usual one first."""
    found = [[*option.opts, *option.secondary_opts] for option in COMMANDS[name].params]
    return [spellings for spellings in found if spellings[0].startswith("-")]


def split(words):
    """The command that the words after `ftran` name, and its arguments."""
    length = 2 if " ".join(words[:2]) in COMMANDS else 1
    return " ".join(words[:length]), words[length:]
