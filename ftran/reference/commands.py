"""The command reference, from the Typer application."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ftran.reference.docstrings import prose
from ftran.reference.topics import Term, Topic

_INTRODUCTION = (
    "`ftran help COMMAND` shows any entry of this page, and `ftran --version` prints the release. Results go "
    "to stdout, and progress and errors to stderr. `ftran help errors` explains the exit codes. Every "
    "command but `demo` and `help` takes `--home`.",
    "With `--json`, a batch prints one object with `batch_id`, `status`, `error_code` and `files`. Each file "
    "has `file_id`, `file_name`, `status`, `error_code` and the counts `total`, `processed`, `failed`, "
    "`skipped` and `pending`. Listings print one object per line.",
)
_SHARED_FROM = 3
"""An option of this many commands is described once."""
_LARGEST_STATED = 10**6
"""A greater bound only keeps a number within its column."""


def page(root: Any, tasks: Mapping[str, Sequence[str]]) -> Topic:
    """Each command has all its own options."""
    topics = (
        Topic(task, topics=tuple(one for name in names for one in _commands(name, root.commands[name])))
        for task, names in tasks.items()
    )
    return Topic("Command reference", _INTRODUCTION, topics=tuple(topics), paths=("commands",))


def with_shared_options(whole: Topic) -> Topic:
    """The page for reading through, where what many commands take is described only once."""
    uses = Counter(replace(term, paths=()) for topic in whole.walk() for term in topic.terms)
    often = [term for term, count in uses.items() if count >= _SHARED_FROM]
    shared = tuple(sorted(often, key=lambda term: term.name))

    def shortened(command: Topic) -> Topic:
        own = tuple(term for term in command.terms if replace(term, paths=()) not in shared)
        names = [term.name.split(",")[0].split()[0] for term in command.terms if term not in own]
        listed = ", ".join(f"`{name}`" for name in names if name.startswith("-") and name != "--home")
        also = [f"Shared options: {listed}."] if listed else []
        return replace(command, paragraphs=(*command.paragraphs, *also), terms=own)

    tasks = (replace(task, topics=tuple(map(shortened, task.topics))) for task in whole.topics)
    return replace(whole, topics=(*tasks, Topic("Shared arguments and options", terms=shared)))


def _commands(name: str, command: Any) -> Iterator[Topic]:
    if hasattr(command, "commands"):
        for inner, found in command.commands.items():
            yield from _commands(f"{name} {inner}", found)
        return
    shown = [parameter for parameter in command.params if not parameter.hidden]
    usage = " ".join(["ftran", name, *(_argument(one) for one in shown if _is_argument(one))])
    paths = tuple(dict.fromkeys((name.replace(" ", "."), name.split()[0])))
    terms = tuple(_term(one, paths[0]) for one in shown)
    yield Topic(f"`{usage}`", (prose(command.help),), terms, paths=paths)


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _argument(parameter: Any) -> str:
    name = str(parameter.name).upper() + "..." * (parameter.nargs == -1)
    return name if parameter.required else f"[{name}]"


def _term(parameter: Any, command: str) -> Term:
    if _is_argument(parameter):
        return Term(parameter.name.upper(), "", prose(parameter.help))
    spellings = [*parameter.opts, *parameter.secondary_opts]
    name = ", ".join(spellings) + ("" if parameter.is_flag else f" {_placeholder(parameter)}")
    default = parameter.default
    has_default = parameter.show_default and not parameter.is_flag and default not in (None, "")
    facts = (
        _bounds(parameter.type),
        "required" * parameter.required,
        "repeatable" * parameter.multiple,
        f"default `{default}`" * has_default,
    )
    paths = tuple(f"{command}.{spelling}" for spelling in spellings)
    return Term(name, "; ".join(filter(None, facts)), prose(parameter.help), paths)


def _placeholder(option: Any) -> str:
    if choices := getattr(option.type, "choices", None):
        return "|".join(choices)
    usual = {"datetime": "YYYY-MM-DD", "path": "PATH", "file": "FILE", "int range": "N"}
    return str(option.metavar or usual.get(option.type.name, "TEXT"))


def _bounds(kind: Any) -> str:
    least, most = getattr(kind, "min", None), getattr(kind, "max", None)
    return f"{least} to {most}" if most and most < _LARGEST_STATED else ""
