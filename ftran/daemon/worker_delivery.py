"""Procrastinate's worker, on a thread: it fetches tickets until it is stopped or loses the database."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import procrastinate
import psycopg
from procrastinate.worker import Worker

from ftran.store.pool_queue import TASK

# A notification wakes it sooner, unless one comes while it is fetching.
_POLL_SECONDS = 0.2
_CONNECT_SECONDS = 3

log = logging.getLogger("ftran")


class Delivery(threading.Thread):
    def __init__(
        self, url: str, parameters: dict[str, str], pool: str, threads: int, handle: Callable[[int], None]
    ) -> None:
        super().__init__(name="delivery", daemon=True)
        self._threads = threads
        self._is_stopped = False
        connector = procrastinate.PsycopgConnector(
            conninfo=url,
            kwargs=parameters,
            configure=_set_up_session,
            min_size=1,
            max_size=1,
            timeout=_CONNECT_SECONDS,
        )
        self._app = procrastinate.App(connector=connector)

        @self._app.task(name=TASK)
        def deliver(ticket: int) -> None:
            handle(ticket)

        self._worker = Worker(
            self._app,
            queues=[pool],
            concurrency=threads,
            fetch_job_polling_interval=_POLL_SECONDS,
            delete_jobs="always",
            install_signal_handlers=False,
        )

    @property
    def is_fetching(self) -> bool:
        return self.is_alive() and self._worker.worker_id is not None

    def stop(self) -> None:
        """Repeat it until the thread has ended: Procrastinate forgets a request made as it starts."""
        self._is_stopped = True
        self._worker.stop()  # type: ignore[no-untyped-call]

    def run(self) -> None:
        try:
            asyncio.run(self._deliver())
            why = "its listener or heartbeat failed"
        except Exception as error:
            why = type(error).__name__
        if not self._is_stopped:
            log.warning("The queue cannot be read (%s). Trying again.", why)

    async def _deliver(self) -> None:
        loop = asyncio.get_running_loop()
        # The default one has only a few threads more than there are cores.
        loop.set_default_executor(ThreadPoolExecutor(self._threads + 1))
        # A job that was swept from the queue fails to finish there, which is of no consequence.
        loop.set_exception_handler(lambda *_: None)
        async with self._app.open_async():
            await self._worker.run()  # type: ignore[no-untyped-call]


async def _set_up_session(connection: psycopg.AsyncConnection[Any]) -> None:
    # In a transaction, a worker that is paused could hold a lock on the queue.
    await connection.set_autocommit(True)
    await connection.execute(
        "SET search_path = ftran; SET idle_session_timeout = 0;"
        "SET default_transaction_isolation = 'read committed'"
    )
