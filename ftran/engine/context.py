"""What every way into the engine hands it: the home, who is acting, and the parameters."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple, Self

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.intake.locations.folder import Locations
from ftran.services.plan import Plan
from ftran.store.budget import SHARE, Share
from ftran.store.database import Connection, Database, reset_session

Advance = Callable[[int], None]
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]
"""Given what is being done and to how many records, gives the function that counts them."""

_MAX_DEFAULT_THREADS = 8


@dataclass(frozen=True)
class Options:
    threads: int | None = None
    max_errors: int | None = None
    file_chunks: bool = False
    allow_duplicate: bool = False
    accept_config: bool = False
    error_log_path: str | None = None
    thread_pool: str | None = None
    wait_for_workers: int | None = None
    """Seconds."""
    replay: bool = False
    """Apply the file's units and no more. Its manifest says what was decided, and how it ends."""

    @property
    def thread_count(self) -> int:
        return self.threads or min(os.cpu_count() or 1, _MAX_DEFAULT_THREADS)


class AcceptedPlan(NamedTuple):
    """The plan under which a file was read. It also serves to apply the file, if that is what comes next."""

    batch_id: int
    file_id: int
    request_type: RequestType
    plan: Plan


def _no_progress(doing: str, total: int | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda records: None)


class Engine:
    """For one thread. It connects when it must, and a `with` block closes what it opened."""

    def __init__(
        self,
        home: Home,
        actor: str,
        progress: Progress = _no_progress,
        on_connect: Callable[[Connection], None] | None = None,
        share: Share | None = None,
        connection: Connection | None = None,
    ) -> None:
        """With a `share`, it keeps to a budget of connections."""
        self.home = home
        self.actor = actor
        self.progress = progress
        self.on_connect = on_connect
        self.database = Database(home)
        self.locations = Locations(home)
        self.is_recovering = False
        self.is_pinned = False
        """All its work is one transaction, so it is its own clone."""
        self.last_accepted: AcceptedPlan | None = None
        self.has_wrapped_cells: dict[str, bool] = {}
        """By request type, whether the first release applied any. That is settled once, at the upgrade."""
        self._share = share
        self._connection = connection
        self._spare: Engine | None = None
        self._spare_lock = threading.Lock()
        # Last, so that a module in the home cannot stand in for a library.
        if str(home.path) not in sys.path:
            sys.path.append(str(home.path))

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            if self._share:
                self._share.take()
            self._connection = self.database.connect()
            if self.on_connect:
                self.on_connect(self._connection)
        return self._connection

    @contextmanager
    def connections_for(self, lanes: int) -> Iterator[int]:
        """How many of these lanes may have a connection."""
        if self._share is None:
            yield lanes
            return
        own = min(lanes, SHARE - 1 - bool(self._spare))
        with self._share.extra(lanes - own) as more:
            yield own + more

    @contextmanager
    def clone(self, *, reusable: bool = False, needs_reset: bool = False) -> Iterator["Engine"]:
        """The same, with connections of its own, for any thread.

        One `reusable` clone is kept for the next file: a new session costs more than a small file does.
        It `needs_reset` first if a user's SQL runs in it.
        """
        if self.is_pinned:
            yield self
            return
        with self._spare_lock:
            clone, self._spare = (self._spare, None) if reusable else (None, self._spare)
        clone = clone or Engine(self.home, self.actor, self.progress, self.on_connect)
        clone.home, clone.actor = self.home, self.actor
        with ExitStack() as closing:
            closing.push(clone)
            yield clone
            if reusable and needs_reset:
                # A reset would also undo what `on_connect` did, such as a worker's mark.
                reusable = not self.on_connect and reset_session(clone.connection)
            with self._spare_lock:
                if reusable and self._spare is None:
                    self._spare = clone
                    closing.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._spare:
            self._spare.__exit__()
        self.locations.__exit__()
        if self._connection is not None:
            self._connection.close()

    def disconnect(self) -> None:
        """From the database, until it is next needed."""
        if self._spare:
            self._spare.__exit__()
        if self._connection is not None:
            self._connection.close()
        self._spare = self._connection = None
