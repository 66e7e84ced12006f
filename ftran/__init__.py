"""Loads the files that banks and partners send into PostgreSQL, with a status for every record."""

from typing import TYPE_CHECKING

from ftran.errors import FtranError, PassingFault

__all__ = [
    "CommandFailed",
    "FilePlan",
    "FileResult",
    "FtranError",
    "PassingFault",
    "PlanResult",
    "RunResult",
    "plan",
    "run",
]

if TYPE_CHECKING:
    from ftran.calls import CommandFailed, FilePlan, FileResult, PlanResult, RunResult, plan, run
else:

    def __getattr__(name: str) -> object:
        """Every command imports this module, and none needs the calls."""
        if name not in __all__:
            raise AttributeError(f"module 'ftran' has no attribute {name!r}")
        from ftran import calls

        return getattr(calls, name)
