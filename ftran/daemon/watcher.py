"""Wakes a feed when something lands in its local folder."""

import logging
from collections.abc import Callable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

# Not opening or reading, which ftran does itself, nor each write of a long upload.
_ARRIVALS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
]

log = logging.getLogger("ftran")


class Watcher(events.FileSystemEventHandler):
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._observer: BaseObserver | None = None
        self._watched: tuple[Path, int] | None = None

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._wake()

    def follow(self, folder: Path) -> None:
        """Call it before each look: the folder may have been made, or made again, since the last."""
        watched = (folder, folder.stat().st_ino) if folder.is_dir() else None
        if watched == self._watched:
            return
        self.close()
        self._watched = watched
        if watched:
            observer = Observer()
            try:
                observer.schedule(self, str(folder), event_filter=_ARRIVALS)
                observer.start()
                self._observer = observer
            except OSError as error:
                log.warning("%s cannot be watched, so it is only polled: %s.", folder, error.strerror)

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
        self._observer = self._watched = None
