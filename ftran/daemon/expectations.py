"""Raises one alert for each deadline by which a feed's file had not arrived."""

import logging
from contextlib import suppress
from datetime import UTC, datetime

from ftran.batch.feeds import feed_state
from ftran.batch.feeds.deadlines import Window, next_window
from ftran.config.feed import Expectation
from ftran.config.home import Home
from ftran.daemon.loop import Loop
from ftran.daemon.new_files import NewFiles
from ftran.errors import FtranError
from ftran.locations.storage import stamped_time
from ftran.outbox.alerts import raise_alert

_LONGEST_SLEEP_SECONDS = 60  # The wall clock may be set meanwhile.

log = logging.getLogger("ftran")


class ExpectationLoop(Loop):
    """Apart from the feed's own loop, which a long file or a hung server may keep busy."""

    def __init__(self, name: str, expect: Expectation, home: Home, actor: str) -> None:
        super().__init__(f"expectation of {name}", home, actor)
        self.labels = {"feed": name}
        self._feed_name, self._feed, self._expect = name, home.feed(name), expect

    def step(self) -> float:
        connection, now = self.engine.connection, datetime.now(UTC)
        judged_until = feed_state.get(connection, self._feed_name).judged_until
        if judged_until is None:
            feed_state.note_judged(connection, self._feed_name, now, missed=False)
        window = next_window(self._feed, self._expect, judged_until or now)
        while window.deadline <= now:
            self._judge(window)
            window = next_window(self._feed, self._expect, window.deadline)
        self.note_success()
        return min((window.deadline - datetime.now(UTC)).total_seconds(), _LONGEST_SLEEP_SECONDS)

    def _judge(self, window: Window) -> None:
        self.beat()
        connection, name = self.engine.connection, self._feed_name
        # The tables again after the folder: a file may pass from one to the other meanwhile.
        has_arrived = self._was_taken(window) or self._lies_in_folder(window) or self._was_taken(window)
        due = f"{window.deadline.astimezone(self._feed.zone):%Y-%m-%d %H:%M %Z}"
        subject = f"Feed {name} is late: no file had arrived by {due}"
        facts = {
            "feed": name,
            "request_type": self._feed.request_type,
            "path": self._feed.path,
            "expected_after": window.opens.isoformat(),
            "expected_by": window.deadline.isoformat(),
            "hint": "Ask the sender. `ftran status` shows whether a file was refused, or has come since.",
        }
        key = f"late {name} {window.deadline.isoformat()}"
        with connection.transaction():
            feed_state.note_judged(connection, name, window.deadline, missed=not has_arrived)
            if not has_arrived:
                raise_alert(connection, self.home, key, "feed_late", subject, facts)
        if not has_arrived:
            log.warning("%s.", subject, extra=self.labels | {"code": "LATE"})

    def _was_taken(self, window: Window) -> bool:
        """A file that was taken after the deadline may have lain in the folder before it."""
        return any(
            accepted_at in window or (stamp and stamped_time(stamp) in window)
            for accepted_at, stamp in feed_state.taken_since(
                self.engine.connection, self._feed_name, window.opens
            )
        )

    def _lies_in_folder(self, window: Window) -> bool:
        with suppress(FtranError):
            request_type = self.home.request_type(self._feed.request_type)
            settings = self.home.settings(request_type, self._feed_name)
            folder = self.engine.locations.folder(self._feed.path)
            new_files = NewFiles(request_type, self._feed.file_name, settings)
            entries = new_files.among(self.engine.connection, folder, folder.entries())
            return any(stamped_time(entry.stamp) in window for entry in entries)
        return False
