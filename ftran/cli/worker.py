"""The command `worker`."""

from typing import Annotated

import typer

from ftran.cli.opening import reporting_any
from ftran.cli.options import (
    HERE,
    MAX_THREADS,
    HomeOption,
    LogFormat,
    pool_name,
)

app = typer.Typer()


@app.command()
def worker(
    thread_pool: Annotated[
        str, typer.Option(metavar="NAME", callback=pool_name, help="The pool to join.", show_default=False)
    ],
    threads: Annotated[int, typer.Option(min=1, max=MAX_THREADS, help="Units to apply at once.")] = 1,
    timeout_seconds: Annotated[
        int, typer.Option(min=1, max=3600, help="Silent for this long, the worker loses its units.")
    ] = 30,
    log_format: LogFormat = "text",
    home: HomeOption = HERE,
) -> None:
    """Apply the units of runs that name this pool, until stopped. FTRAN_DATABASE_URL can replace a home."""
    from ftran.daemon.worker import Worker
    from ftran.daemon.worker_home import worker_home
    from ftran.hosting.log_format import use_format

    use_format(log_format)
    with reporting_any():
        Worker(worker_home(home), thread_pool, threads, timeout_seconds).serve()
