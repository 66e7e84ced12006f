"""`ftran daemon`: starts the loops, reports on them to systemd, and stops them."""

import logging
import threading
from contextlib import suppress

from ftran import hosting
from ftran.config.home import Home
from ftran.daemon.export_loop import ExportLoop
from ftran.daemon.feed_loop import FeedLoop
from ftran.daemon.housekeeping import DeadlineLoop, LeftoversLoop, OutboxLoop, RetentionLoop
from ftran.daemon.loop import Loop
from ftran.daemon.monitoring import Monitor
from ftran.store.database import Database

log = logging.getLogger("ftran")


def serve(home: Home, actor: str) -> None:
    """Until SIGTERM or SIGINT. Call it on the main thread."""
    supervisor = _Supervisor(home, actor)
    with hosting.unless_out_of_reach():
        Database(home).connect().close()
    supervisor.run()


class _Supervisor:
    def __init__(self, home: Home, actor: str) -> None:
        self._home = home
        self._leftovers = LeftoversLoop(home, actor)
        feeds = home.feeds.items()
        self._feeds = [FeedLoop(name, home, actor) for name, feed in feeds if feed.is_scheduled]
        expectations = [DeadlineLoop(name, f.expect, home, actor) for name, f in feeds if f.expect]
        exports = [
            ExportLoop(name, home, actor)
            for name, one in home.exports.items()
            if one.after or one.cron is not None
        ]
        self._outbox = OutboxLoop(home, actor)
        self._fixed_loops = [self._leftovers, self._outbox, *self._feeds, *expectations, *exports]
        self._fixed_loops.append(RetentionLoop(home, actor))
        self._monitor: Monitor | None = None
        self._config = self._read_config()
        self._told: set[str] = set()

    @property
    def _loops(self) -> list[Loop]:
        return [*self._fixed_loops, *self._leftovers.of_types.values()]

    def run(self) -> None:
        hosting.set_on_stop_signal(stopping := threading.Event())
        for loop in self._fixed_loops:
            loop.start()
        self._listen()
        if not self._home.alerts.has_recipients:
            log.warning(
                "[alerts] in ftran.toml names no one, so faults show only here and in `ftran status`."
            )
        log.info("Started, with %d of %d feeds on a schedule.", len(self._feeds), len(self._home.feeds))
        hosting.watch(self._check, until=stopping.is_set)
        hosting.leave(hosting.wait_for(self._ask_to_stop, self._home.daemon.stop_seconds))

    def _ask_to_stop(self) -> list[Loop]:
        for loop in (loops := self._loops):
            loop.stop()
        return loops

    def _check(self) -> None:
        self._listen()
        self._outbox.stuck = stuck = self._stuck()
        for problem in stuck.values():
            self._tell(problem)
        hosting.report_health(stuck.values(), failing=[loop.name for loop in self._loops if loop.fault])
        if self._read_config() != self._config:
            self._tell("ftran.toml has changed. The daemon keeps the old one until it is restarted.")

    def _stuck(self) -> dict[str, str]:
        stalled = f"no progress for {self._home.daemon.stall_seconds:g} seconds."
        return {
            loop.name: f"{loop.name}: {stalled if loop.is_alive() else 'it has died.'}"
            for loop in self._loops
            if loop.is_stalled or not loop.is_alive()
        }

    def _problems(self) -> list[str]:
        fault = self._leftovers.fault
        return [*self._stuck().values(), *([f"database: {fault.code}"] if fault else [])]

    def _listen(self) -> None:
        """Files matter more than metrics, so a port that is taken stops nothing."""
        address = self._home.daemon.listen
        if address and self._monitor is None:
            try:
                self._monitor = Monitor(self._home, self._problems)
            except OSError as error:
                self._tell(f"Cannot serve /health and /metrics on {address}: {error.strerror}. Will retry.")
            else:
                port = self._monitor.server_address[1]
                log.info("Serving /health and /metrics on %s:%d.", address.rpartition(":")[0], port)

    def _read_config(self) -> bytes | None:
        with suppress(OSError):
            return (self._home.path / "ftran.toml").read_bytes()
        return None

    def _tell(self, warning: str) -> None:
        if warning not in self._told:
            self._told.add(warning)
            log.warning("%s", warning)
