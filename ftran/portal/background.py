"""The portal's own work. Each request type has its threads, so that a slow one holds up no other."""

import threading
import time
from collections import deque
from collections.abc import Collection
from typing import TypeVar, cast

from ftran.config.home import Home
from ftran.daemon.loop import Loop, fault_of
from ftran.engine.batch import Batch
from ftran.features.approvals import decisions, holds
from ftran.features.ingest import ingest
from ftran.features.recovery.manifests import write_queued
from ftran.features.uploads import previewed, uploads
from ftran.store import files

_POLL_SECONDS = 1
_UNTIL_WOKEN = 3600


class _BackgroundLoop(Loop):
    what: str

    def __init__(self, code: str, home: Home, actor: str) -> None:
        super().__init__(f"{self.what} of {code}", home, actor)
        self.labels = {"request_type": code}
        self.code = code

    def conclude(self, batch: Batch) -> float:
        """Returns how long to back off."""
        self.report(batch)
        if fault := fault_of(batch):
            return self.note_fault(fault)
        self.note_success()
        return 0


class _UploadsLoop(_BackgroundLoop):
    what = "uploads"
    _is_first = True

    def step(self) -> float:
        with self.type_lock(self.code):
            for batch in uploads.advance_waiting(self.engine, self.code, at_once=self._is_first):
                self.conclude(batch)
        self._is_first = False
        return _UNTIL_WOKEN


class _PostsLoop(_BackgroundLoop):
    what = "posts"

    def __init__(self, code: str, home: Home, actor: str) -> None:
        super().__init__(code, home, actor)
        self.asked: deque[tuple[Collection[int], threading.Event]] = deque()
        self._not_before = 0.0

    def step(self) -> float:
        if self.asked or time.monotonic() >= self._not_before:
            with self.type_lock(self.code):
                asked = [self.asked.popleft() for _ in range(len(self.asked))]
                try:
                    file_ids = {file_id for ids, _ in asked for file_id in ids}
                    batch = ingest.advance_posts(self.engine, self.code, file_ids)
                finally:
                    for _, done in asked:
                        done.set()
            self._not_before = time.monotonic() + (self.conclude(batch) if batch else 0)
        return _UNTIL_WOKEN


class _ApprovalsLoop(_BackgroundLoop):
    what = "approvals"
    _not_before = 0.0

    def step(self) -> float:
        if time.monotonic() >= self._not_before:
            with self.type_lock(self.code):
                if due := holds.approved_for_background(self.engine.connection).get(self.code):
                    batch = decisions.approve(self.engine, due)
                    self._not_before = time.monotonic() + self.conclude(batch)
        return _UNTIL_WOKEN


L = TypeVar("L", bound=_BackgroundLoop)


class Background(Loop):
    """It goes by the tables, so it also finds what an earlier portal, or another, left."""

    def __init__(self, home: Home, actor: str) -> None:
        super().__init__("database", home, actor, queues=False)
        self.of_types: dict[tuple[str, str], _BackgroundLoop] = {}
        self._starting = threading.Lock()

    def step(self) -> float:
        for code in files.waiting_types(self.engine.connection, files.UPLOADS_FEED):
            self._loop(_UploadsLoop, code).wake()
        for code in files.waiting_types(self.engine.connection, files.POSTS_FEED):
            self._loop(_PostsLoop, code).wake()
        for code in holds.approved_for_background(self.engine.connection):
            self._loop(_ApprovalsLoop, code).wake()
        # An upload may have been ended by hand, outside its line.
        uploads.add_due_reports(self.engine)
        previewed.forget_old()
        write_queued(self.engine)
        self.note_success()
        return _POLL_SECONDS

    def apply_posts(self, code: str, file_ids: Collection[int]) -> None:
        """Returns when they have had their try, or after ingest_wait_seconds. The work goes on either way."""
        loop, done = self._loop(_PostsLoop, code), threading.Event()
        loop.asked.append((file_ids, done))
        loop.wake()
        done.wait(self.home.portal.ingest_wait_seconds)

    def _loop(self, kind: type[L], code: str) -> L:
        with self._starting:
            if (kind.what, code) not in self.of_types:
                loop = kind(code, self.home, self._actor)
                loop.start()
                self.of_types = self.of_types | {(kind.what, code): loop}
            return cast(L, self.of_types[kind.what, code])
