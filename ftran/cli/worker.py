"""The command `worker`, and the options with which other commands use a pool of them."""

import re
from typing import Annotated

import typer

from ftran.cli.daemon import LogFormat
from ftran.cli.opening import HERE, HomeOption, reporting

app = typer.Typer()

MAX_THREADS = 64


def _pool_name(name: str | None) -> str | None:
    # The name becomes part of a LISTEN channel, which holds 63 bytes.
    if name is not None and not re.fullmatch(r"[A-Za-z0-9_.-]{1,40}", name):
        raise typer.BadParameter("use 1 to 40 letters, digits, dots, hyphens and underscores.")
    return name


ThreadPool = Annotated[
    str | None,
    typer.Option(metavar="NAME", callback=_pool_name, help="Apply the records on this pool's workers."),
]
WaitForWorkers = Annotated[
    int | None,
    typer.Option(metavar="SECONDS", min=0, help="Exit 75 once the pool is empty this long. Default: 60."),
]


@app.command()
def worker(
    thread_pool: Annotated[
        str, typer.Option(metavar="NAME", callback=_pool_name, help="The pool to join.", show_default=False)
    ],
    threads: Annotated[int, typer.Option(min=1, max=MAX_THREADS, help="Units to apply at once.")] = 1,
    timeout_seconds: Annotated[
        int, typer.Option(min=1, max=3600, help="Silent for this long, the worker loses its units.")
    ] = 30,
    log_format: LogFormat = "text",
    home: HomeOption = HERE,
) -> None:
    """Apply the units of runs that name this pool, until stopped. FTRAN_DATABASE_URL can replace a home."""
    from ftran.batch.mishaps import explaining
    from ftran.daemon.worker import Worker
    from ftran.daemon.worker_home import worker_home
    from ftran.hosting.log_format import use_format

    use_format(log_format)
    with reporting(), explaining():
        Worker(worker_home(home), thread_pool, threads, timeout_seconds).serve()
