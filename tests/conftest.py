import gc
from functools import cache
from pathlib import Path

import typer.testing

pytest_plugins = [
    f"tests.fixtures.{file.stem}" for file in (Path(__file__).parent / "fixtures").glob("[!_]*.py")
]

# Typer would build every command anew for each of the many thousands that are run.
typer.testing._get_command = cache(typer.testing._get_command)


def pytest_collection_finish():
    """As the command does: sweeping the libraries' objects again and again finds nothing."""
    gc.freeze()
    gc.set_threshold(20_000)
