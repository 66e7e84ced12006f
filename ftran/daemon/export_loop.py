"""An export that runs by itself: at its cron times, or for the acknowledgements that are still due."""

import logging
from datetime import UTC, datetime

from ftran.config.home import Home
from ftran.daemon.loop import Loop
from ftran.errors import FtranError
from ftran.features.exports import export, exported, standing

_LONGEST_SLEEP_SECONDS = 30  # The wall clock may be set meanwhile.

log = logging.getLogger("ftran")


class ExportLoop(Loop):
    def __init__(self, name: str, home: Home, actor: str) -> None:
        super().__init__(f"export {name}", home, actor)
        self.labels = {"export": name}
        self._export, self._settings = name, home.export(name)
        standing.next_time(name, self._settings, datetime.now(UTC))

    def step(self) -> float:
        if self._settings.after:
            # Each file makes its own as it ends. These failed then, or a recovery left them.
            for result in export.acknowledge(self.engine, self._export):
                if isinstance(result, FtranError):
                    raise result
            self.note_success()
            return _LONGEST_SLEEP_SECONDS
        connection, now = self.engine.connection, datetime.now(UTC)
        until = exported.state_of(connection, self._export).scheduled_until
        if until is None:
            connection.execute(exported.SQL["note_scheduled"], [self._export, until := now])
        due = standing.next_time(self._export, self._settings, until) or now
        if due > now:
            self.note_success()
            return min((due - now).total_seconds(), _LONGEST_SLEEP_SECONDS)
        # One file makes up for all the times that were missed.
        if made := export.export(self.engine, self._export, cron_time=due):
            log.info("%s: made %s, with %d records.", self.name, made, made.records, extra=self.labels)
        return 0
