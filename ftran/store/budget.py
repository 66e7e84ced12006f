"""A budget of connections for a process's threads: as many as fit are at work, and the rest queue."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SHARE = 3
"""What a batch needs to finish without asking for more: its own connection, and two to apply records."""

_TELL_EVERY_SECONDS = 0.25


class Budget:
    """Only shares change it."""

    def __init__(self, connections: int) -> None:
        self.free = connections
        self.changed = threading.Condition()
        self.queue: deque[Share] = deque()
        self.idle: dict[Share, None] = {}
        """Shares that are held but not at work, the one that has been idle longest first."""

    def make_room(self, needed: int) -> bool:
        while self.free < needed and self.idle:
            next(iter(self.idle)).give_back()
        return self.free >= needed


class Share:
    """One thread's claim on a budget.

    Any thread may call `disconnect` while the share is idle. `while_waiting` may raise, to give up.
    """

    def __init__(
        self, budget: Budget, disconnect: Callable[[], None], while_waiting: Callable[[], None]
    ) -> None:
        self._budget = budget
        self._disconnect = disconnect
        self._while_waiting = while_waiting
        self._is_held = False

    def take(self) -> None:
        """Queues for its connections, unless it is held already."""
        budget = self._budget
        with budget.changed:
            if self._is_held:
                return
            budget.queue.append(self)
            try:
                while not (budget.queue[0] is self and budget.make_room(SHARE)):
                    budget.changed.wait(_TELL_EVERY_SECONDS)
                    self._while_waiting()
            finally:
                budget.queue.remove(self)
                budget.changed.notify_all()
            budget.free -= SHARE
            self._is_held = True

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Outside this block, it keeps its connections only until another needs their room."""
        with self._budget.changed:
            self._budget.idle.pop(self, None)
        try:
            yield
        finally:
            with self._budget.changed:
                if self._is_held:
                    self._budget.idle[self] = None
                    self.give_way()

    def give_way(self) -> None:
        with self._budget.changed:
            if self._budget.queue:
                self.give_back()

    def give_back(self) -> None:
        with self._budget.changed:
            if self._is_held:
                self._disconnect()
                self._is_held = False
                self._budget.idle.pop(self, None)
                self._release(SHARE)

    @contextmanager
    def extra(self, wanted: int) -> Iterator[int]:
        """As many more as can be had at once. Threads that waited for them could wait for each other."""
        budget = self._budget
        with budget.changed:
            wanted = 0 if budget.queue else wanted
            budget.make_room(wanted)
            granted = min(wanted, budget.free)
            budget.free -= granted
        try:
            yield granted
        finally:
            self._release(granted)

    def _release(self, connections: int) -> None:
        with self._budget.changed:
            self._budget.free += connections
            self._budget.changed.notify_all()
