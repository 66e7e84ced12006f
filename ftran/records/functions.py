"""Finds the Python functions that a request type names."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from polars.exceptions import PanicException

from ftran.errors import Code, FtranError

CRASHES = (Exception, SystemExit, PanicException)
"""A sys.exit() that got through would end the run with the function's exit code, perhaps 0."""


def load_function(name: str) -> Callable[..., Any]:
    module, _, attribute = name.partition(":")
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), attribute)
    except CRASHES as error:
        raise FtranError(
            Code.SETUP_FAULT,
            f"Cannot load {name}: {type(error).__name__}: {error}.",
            "Put the module in the home, or install its package beside ftran.",
        ) from error
    return function


@contextmanager
def calling(name: str) -> Iterator[None]:
    """Report a crash in a user's function as a fault of the set-up: it is no record's error."""
    try:
        yield
    except FtranError:
        raise
    except CRASHES as error:
        raise crashed(name, error) from error


def crashed(name: str, error: BaseException) -> FtranError:
    place = ""
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_globals.get("__name__") == name.partition(":")[0]:
            place = f" at line {trace.tb_lineno}"
        trace = trace.tb_next
    return FtranError(
        Code.SETUP_FAULT,
        f"{name} raised {type(error).__name__}{place}.",
        "Correct the function, and run the same command again.",
        values=str(error),
    )
