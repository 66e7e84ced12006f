"""`ftran portal`: starts the server, vouches for it to systemd, and stops it."""

import logging
import os
import signal
import sys
import time
from collections.abc import Callable

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.hosting.sd_notify import notify, watchdog_seconds
from ftran.portal.access import accounts
from ftran.portal.server import Server
from ftran.store.database import Database

_ROUND_SECONDS = 0.1

log = logging.getLogger("ftran")


def serve(
    home: Home,
    actor: str,
    host: str | None = None,
    port: int | None = None,
    when_ready: Callable[[str], None] | None = None,
) -> None:
    """Until SIGTERM or SIGINT. Call it on the main thread. `when_ready` is given the address."""
    _try_database(home)
    server = Server(home, actor, host, port)
    signals: list[int] = []
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda number, _: signals.append(number))
    server.start()
    log.info("The portal is at %s", home.portal.url or server.url, extra={"listening": server.url})
    notify("READY=1")
    if when_ready:
        when_ready(server.url)
    next_check = 0.0
    while server.is_serving and not signals:
        if time.monotonic() >= next_check:
            next_check = time.monotonic() + watchdog_seconds(2)
            _vouch(server)
        time.sleep(_ROUND_SECONDS)
    notify("STOPPING=1")
    if busy := server.stop():
        log.warning("Stopped without waiting for %s. The next start goes on from there.", ", ".join(busy))
        sys.stdout.flush()
        # Python would wait for the lanes' threads. The database rolls their units back.
        os._exit(0)
    if not signals:
        raise FtranError(Code.INTERNAL_ERROR, "The portal's web server has ended.", "Start it again.")
    log.info("Stopped.")


def _try_database(home: Home) -> None:
    try:
        with Database(home).connect() as connection:
            if not accounts.listed(connection):
                log.warning("Nobody can sign in yet. Add someone: `ftran user add NAME --role operator`.")
    except FtranError as error:
        # A server that is out of reach will come back. A wrong password or schema needs a person.
        if error.code is not Code.INTERRUPTED:
            raise


def _vouch(server: Server) -> None:
    """A restart can cure a stuck thread. It cannot cure a database that is down."""
    stuck = [loop.name for loop in server.loops if loop.is_stalled or not loop.is_alive()]
    stuck += [] if server.is_responsive else ["http"]
    failing = [loop.name for loop in server.loops if loop.fault]
    if stuck:
        notify(f"STATUS=Stuck: {', '.join(stuck)}")
    else:
        notify(f"STATUS=Failing: {', '.join(failing)}" if failing else "STATUS=Running", "WATCHDOG=1")
