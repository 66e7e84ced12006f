"""`ftran portal`: starts the server, vouches for it to systemd, and stops it."""

import logging
import threading
from collections.abc import Callable

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.hosting import lifecycle
from ftran.portal.access import accounts
from ftran.portal.server import Server
from ftran.store.database import Database

log = logging.getLogger("ftran")


def serve(
    home: Home,
    actor: str,
    host: str | None = None,
    port: int | None = None,
    when_ready: Callable[[str], None] | None = None,
) -> None:
    """Until SIGTERM or SIGINT. Call it on the main thread. `when_ready` is given the address."""
    with lifecycle.unless_out_of_reach(), Database(home).connect() as connection:
        if not accounts.listed(connection):
            log.warning("Nobody can sign in yet. Add someone: `ftran user add NAME --role operator`.")
    server = Server(home, actor, host, port)
    lifecycle.set_on_stop_signal(stopping := threading.Event())
    server.start()
    log.info("The portal is at %s", home.portal.url or server.url, extra={"listening": server.url})
    if when_ready:
        when_ready(server.url)
    lifecycle.watch(lambda: _vouch(server), until=lambda: stopping.is_set() or not server.is_serving)
    lifecycle.leave(server.stop())
    if not stopping.is_set():
        raise FtranError(Code.INTERNAL_ERROR, "The portal's web server has ended.", "Start it again.")


def _vouch(server: Server) -> None:
    stuck = [loop.name for loop in server.loops if loop.is_stalled or not loop.is_alive()]
    stuck += [] if server.is_responsive else ["http"]
    lifecycle.vouch(stuck, failing=[loop.name for loop in server.loops if loop.fault])
