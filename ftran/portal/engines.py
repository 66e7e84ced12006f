"""A small pool of engines, each with its connection, since a new one costs more than most requests."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg.pq import TransactionStatus

from ftran.config.home import Home
from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.errors import Code, FtranError
from ftran.store.database import Connection

WAIT_SECONDS = 30


class Engines:
    def __init__(self, home: Home, size: int) -> None:
        self._home = home
        self._idle: list[Engine] = []
        self._places = threading.BoundedSemaphore(size)

    def take(self, actor: str) -> Engine:
        """One whose connection works, even if the database was restarted."""
        if not self._places.acquire(timeout=WAIT_SECONDS):
            raise busy()
        try:
            engine = self._live_engine()
        except BaseException:
            self._places.release()
            raise
        engine.actor = actor
        return engine

    def give_back(self, engine: Engine) -> None:
        try:
            if engine.connection.info.transaction_status is TransactionStatus.IDLE:
                self._idle.append(engine)
            else:
                engine.__exit__()
        finally:
            self._places.release()

    @contextmanager
    def lent(self, actor: str) -> Iterator[Engine]:
        engine = self.take(actor)
        try:
            with explaining():
                yield engine
        finally:
            self.give_back(engine)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        with self.lent("portal") as engine:
            yield engine.connection

    def close(self) -> None:
        while self._idle:
            self._idle.pop().__exit__()

    def _live_engine(self) -> Engine:
        with suppress(IndexError):
            while engine := self._idle.pop():
                try:
                    engine.connection.execute("")
                    return engine
                except psycopg.Error:
                    engine.__exit__()
        engine = Engine(self._home, "portal")
        engine.connection.execute("")
        return engine


def busy() -> FtranError:
    return FtranError(Code.BUSY, "The portal has too much to do. Nothing was done.", "Try again in a moment.")
