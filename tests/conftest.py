import gc
import os
from functools import cache
from pathlib import Path

import typer.testing

from ftran.cli.main import keep_freed_memory


def _set_up_polars():
    """Frames are tiny here, so one thread is quicker. A process that a test starts has the usual number."""
    keep_freed_memory()
    os.environ["POLARS_MAX_THREADS"] = "1"
    import polars

    polars.thread_pool_size()
    del os.environ["POLARS_MAX_THREADS"]


_set_up_polars()

pytest_plugins = [
    f"tests.fixtures.{file.stem}" for file in (Path(__file__).parent / "fixtures").glob("[!_]*.py")
]

# Typer would build every command anew for each of the many thousands that are run.
typer.testing._get_command = cache(typer.testing._get_command)


def pytest_collection_finish():
    """As the command does: sweeping the libraries' objects again and again finds nothing."""
    gc.freeze()
    gc.set_threshold(20_000)
