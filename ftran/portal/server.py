"""`ftran portal`: starts the web server and its loops, reports on them to systemd, and stops them."""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext

import uvicorn

from ftran import hosting
from ftran.config.environment import as_file
from ftran.config.home import Home
from ftran.config.settings import Portal, is_loopback
from ftran.daemon.housekeeping import OutboxLoop
from ftran.daemon.loop import Loop
from ftran.errors import Code, FtranError
from ftran.portal.access import accounts
from ftran.portal.app import close_app, create_app
from ftran.store.database import Database

_POLL_SECONDS = 0.01
_TICK_LATE_SECONDS = 10

log = logging.getLogger("ftran")


def serve(
    home: Home,
    actor: str,
    host: str | None = None,
    port: int | None = None,
    when_ready: Callable[[str], None] | None = None,
) -> None:
    """Until SIGTERM or SIGINT. Call it on the main thread. `when_ready` is given the address."""
    with hosting.unless_out_of_reach(), Database(home).connect() as connection:
        if not accounts.list_accounts(connection):
            log.warning("Nobody can sign in yet. Add someone: `ftran user add NAME --role operator`.")
    server = Server(home, actor, host, port)
    hosting.set_on_stop_signal(stopping := threading.Event())
    server.start()
    log.info("The portal is at %s", home.portal.url or server.url, extra={"listening": server.url})
    if when_ready:
        when_ready(server.url)
    hosting.watch(lambda: _report_health(server), until=lambda: stopping.is_set() or not server.is_serving)
    hosting.leave(server.stop())
    if not stopping.is_set():
        raise FtranError(Code.INTERNAL_ERROR, "The portal's web server has ended.", "Start it again.")


class Server:
    """uvicorn on one thread, and the loops that run uploads and deliver the outbox."""

    def __init__(self, home: Home, actor: str, host: str | None = None, port: int | None = None) -> None:
        """It has its port from here on. With port 0, `url` says which."""
        settings = home.portal
        host = settings.host if host is None else host
        require_https_beyond_loopback(settings, host)
        self._home = home
        self._last_tick = time.monotonic()
        self.app = create_app(home, actor)
        self._own_loops = [self.app.state.background, OutboxLoop(home, actor)]
        self._uvicorn = uvicorn.Server(self._configured())
        self._socket = _listening(host, settings.port if port is None else port)
        self._thread = threading.Thread(
            target=self._uvicorn.run, args=[[self._socket]], name="http", daemon=True
        )
        scheme, name = "https" if settings.tls_cert_file else "http", f"[{host}]" if ":" in host else host
        self.url = f"{scheme}://{name}:{self._socket.getsockname()[1]}"

    @property
    def loops(self) -> list[Loop]:
        return [*self._own_loops, *self.app.state.background.of_types.values()]

    @property
    def is_serving(self) -> bool:
        return self._thread.is_alive()

    @property
    def is_responsive(self) -> bool:
        return time.monotonic() - self._last_tick < _TICK_LATE_SECONDS

    def start(self, *, with_loops: bool = True) -> None:
        """It answers once this returns."""
        self._thread.start()
        for loop in self._own_loops if with_loops else ():
            loop.start()
        while self.is_serving and not self._uvicorn.started:
            time.sleep(_POLL_SECONDS)

    def stop(self) -> list[str]:
        """Returns the names of the threads that did not end within the daemon's stop_seconds."""
        self._uvicorn.should_exit = True
        if not (busy := hosting.wait_for(self._ask_to_stop, self._home.daemon.stop_seconds + 1)):
            close_app(self.app)
        return busy

    def _ask_to_stop(self) -> list[threading.Thread]:
        for loop in (loops := self.loops):
            loop.stop()
        return [*loops, self._thread]

    async def _tick(self) -> None:
        self._last_tick = time.monotonic()

    def _configured(self) -> uvicorn.Config:
        settings, folder = self._home.portal, self._home.path
        config = uvicorn.Config(
            self.app,
            lifespan="off",
            ws="none",
            callback_notify=self._tick,
            timeout_notify=1,
            log_config=None,
            access_log=False,  # A query may hold what someone searched for.
            server_header=False,
            proxy_headers=bool(settings.trusted_proxies),
            forwarded_allow_ips=list(settings.trusted_proxies),
            ssl_certfile=settings.tls_cert_file and folder / settings.tls_cert_file,
            ssl_keyfile=settings.tls_key_file and folder / settings.tls_key_file,
        )
        key = self._home.secret(None, settings.tls_key_env)
        try:
            with as_file(key) if key else nullcontext(config.ssl_keyfile) as config.ssl_keyfile:
                config.load()
        except (OSError, ssl.SSLError) as error:
            message = f"The portal's certificate or key cannot be used: {error.strerror}."
            hint = "tls_cert_file and tls_key_file must be a PEM pair, and the key without a passphrase."
            raise FtranError(Code.INVALID_CONFIG, message, hint) from None
        return config


def _report_health(server: Server) -> None:
    stuck = [loop.name for loop in server.loops if loop.is_stalled or not loop.is_alive()]
    stuck += [] if server.is_responsive else ["http"]
    hosting.report_health(stuck, failing=[loop.name for loop in server.loops if loop.fault])


def require_https_beyond_loopback(settings: Portal, host: str) -> None:
    if not is_loopback(host) and not (settings.url or "").startswith("https:"):
        raise FtranError(
            Code.INVALID_CONFIG,
            f"On {host or 'every address'} others can reach the portal, so it needs an https address.",
            'Set url = "https://..." under [portal]. Then set tls_cert_file and tls_key_file, or put a proxy '
            "in front and name it in trusted_proxies.",
        )


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        message = f"The portal cannot listen on {host}, port {port}: {error.strerror}."
        raise FtranError(Code.SETUP_FAULT, message, "Stop what has the port, or give --port.") from None
    # Connections inherit it. Without it, each answer's body would wait 40 ms for its headers' receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
