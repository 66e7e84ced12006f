"""The lists of commands in --help.

Typer cuts a command's summary off at the line's end. Its panels would not, but they load rich, which is slow.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from typer.core import TyperGroup

TASKS = {
    "Set up": ("demo", "init", "check", "db"),
    "Apply files": ("run", "plan", "template", "upload", "uploads"),
    "See what happened": ("status", "files", "records", "download", "history", "blame"),
    "Decide on a held file": ("preview", "approve", "decline", "release"),
    "Put things right": ("rejects", "correct", "mark", "process", "cancel", "undo"),
    "Run as a service": ("daemon", "worker", "portal"),
    "Administer": ("user", "token", "outbox", "purge", "recover", "migrate-history"),
}


class WholeSentences(TyperGroup):
    """Lists each command with the first sentence of its own help, on as many lines as that takes."""

    def sections(self) -> Mapping[str, Sequence[str]]:
        return {"Commands": list(self.commands)}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in self.sections().items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names])

    def _summary(self, name: str) -> str:
        return re.split(r"(?<=\.)\s", self.commands[name].help or "")[0]


class CommandsByTask(WholeSentences):
    def sections(self) -> Mapping[str, Sequence[str]]:
        return TASKS
