"""Connections to a home's database, each set up the same way whatever the server's defaults."""

import re
import select
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.store import migrations, seals
from ftran.store.embedded import OLDEST_MAJOR, EmbeddedCluster
from ftran.store.faults import READ_ONLY_HINT, explain

Connection = psycopg.Connection[tuple[Any, ...]]

_SEND_BUFFER_BYTES = 4 * 2**20
_UNLESS_IN_URL = {
    "application_name": "ftran",
    "connect_timeout": 10,
    "keepalives": 1,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 6,
}

# The server's own keep-alives free the locks of a run whose host has vanished.
_SET_UP_SESSION = """
SET DateStyle = ISO;
SET standard_conforming_strings = on;
SET default_transaction_isolation = 'read committed';
SET jit = off;
SET temp_buffers = '64MB';
SET idle_session_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET tcp_keepalives_idle = 30;
SET tcp_keepalives_interval = 10;
SELECT set_config('work_mem', '64MB', false) WHERE pg_size_bytes(current_setting('work_mem')) < 64 << 20;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
"""

_ASK = "SELECT pg_catalog.pg_backend_pid()"
_ANSWER_SECONDS = 1


class Database:
    """The configured server, else the home's embedded cluster. Every failure is an FtranError."""

    def __init__(self, home: Home) -> None:
        self._configured_url = home.database_url or ""
        self.embedded = None if home.database_url else EmbeddedCluster(home)
        self._keyring = seals.ErasureKeyring(home.var_path)

    @property
    def url(self) -> str:
        """May hold a password: keep it out of messages and logs."""
        return self.embedded.start() if self.embedded else self._configured_url

    def connect(self) -> Connection:
        """A connection in autocommit, to a database whose schema is current."""
        return _prepared(self.connect_unchecked(), migrations.require_current)

    def connect_unchecked(self) -> Connection:
        """The same, but the schema is neither made nor looked at."""
        return _prepared(self._open(), self._set_up)

    def _set_up(self, connection: Connection) -> None:
        if not self.embedded:
            _require_own_session(connection, self._open)
        _set_up_session(connection)
        seals.attach(connection, self._keyring)

    def _open(self) -> Connection:
        parameters: dict[str, Any] = _UNLESS_IN_URL | _parse(self.url) | {"client_encoding": "UTF8"}
        try:
            return psycopg.connect(autocommit=True, **parameters)
        except psycopg.Error as error:
            raise explain(error) from None


def reset_session(connection: Connection) -> bool:
    """Make it as a new one is, for a part of the cost. False where that cannot be done."""
    with suppress(psycopg.Error):
        # A pooler passes a client's own parameters on as settings, which would be lost.
        if _session(connection) == connection.info.backend_pid:
            connection.execute("DISCARD ALL", prepare=False)
            connection.execute(_SET_UP_SESSION)
            return True
    return False


def require_writable(connection: Connection) -> None:
    """It costs no query: the server reports both settings whenever they change."""
    if "on" in map(connection.info.parameter_status, ("default_transaction_read_only", "in_hot_standby")):
        raise FtranError(Code.INTERRUPTED, "The database is read-only.", READ_ONLY_HINT)


def _parse(url: str) -> dict[str, Any]:
    # libpq's own complaints quote the URL, and it reads the rest of a password with a bare
    # @ or / as the host or the database, which later messages would show.
    if not re.match(r"\w+://[^@/]*[@/][^?]*@", url):
        try:
            return conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            pass
    raise FtranError(
        Code.INVALID_CONFIG,
        "The database URL (FTRAN_DATABASE_URL, or url under [database] in ftran.toml) cannot be read.",
        "Write it as postgresql://ROLE:PASSWORD@HOST:5432/DATABASE, with only libpq's parameters after "
        "a `?`. In a password, write @ as %40, / as %2F, % as %25 and a space as %20.",
    )


def _prepared(connection: Connection, prepare: Callable[[Connection], None]) -> Connection:
    try:
        prepare(connection)
    except BaseException as error:
        connection.close()
        if isinstance(error, psycopg.Error):
            raise explain(error) from None
        raise
    return connection


def _set_up_session(connection: Connection) -> None:
    info = connection.info
    if info.server_version < OLDEST_MAJOR * 10_000:
        raise FtranError(
            Code.SETUP_FAULT,
            f"The database server is PostgreSQL {info.parameter_status('server_version')}, "
            f"and ftran needs {OLDEST_MAJOR} or later.",
            "Upgrade the server, or name another in the database URL.",
        )
    if (encoding := info.parameter_status("server_encoding")) != "UTF8":
        raise FtranError(
            Code.SETUP_FAULT,
            f"The database {info.dbname} has the encoding {encoding}, and ftran needs UTF8 to keep all text.",
            "Use one made with `CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0`.",
        )
    connection.execute(_SET_UP_SESSION)
    if info.host.startswith("/"):
        _widen_unix_socket(connection)


def _widen_unix_socket(connection: Connection) -> None:
    """Unlike TCP's, its buffer never grows, and the server would wait for us many times in each COPY."""
    with suppress(OSError), socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as ours:
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)


def shared_session() -> FtranError:
    return FtranError(
        Code.SETUP_FAULT,
        "The database session is not ftran's alone: a pooler shares it between clients, or a service has "
        "reset it. ftran keeps its locks and its records in the session.",
        "Connect to PostgreSQL directly, or set pool_mode = session for ftran's database or user.",
    )


def _require_own_session(connection: Connection, connect: Callable[[], Connection]) -> None:
    """Refuse a pooler that lends one session to several clients, as PgBouncer's transaction mode does.

    Call it before the session is set up, since a shared one's settings would reach other programs.
    """
    if _session(connection) == connection.info.backend_pid:
        return
    # A pooler greets with a process id of its own. Some keep a client's session once it has a setting.
    connection.execute("SET ftran.session = ''")
    # One that shares either moves this client to another session, or lends this one to the next client.
    session = _session(connection)
    if _session(connection) != session:
        raise shared_session()
    with closing(connect()) as other:
        if _session_if_free(other) == session or _session(connection) != session:
            raise shared_session()


def _session(connection: Connection) -> int:
    return int(connection.execute(_ASK, prepare=False).fetchall()[0][0])


def _session_if_free(connection: Connection) -> int | None:
    """A full pool keeps a client waiting, which shows that it does not lend an idle client's session."""
    connection.pgconn.send_query(_ASK.encode())
    waiting = select.poll()
    waiting.register(connection.fileno(), select.POLLIN)
    while connection.pgconn.is_busy():
        if not waiting.poll(_ANSWER_SECONDS * 1000):
            return None
        connection.pgconn.consume_input()
    answer = connection.pgconn.get_result()
    return int(answer.get_value(0, 0) or 0) if answer and answer.ntuples else None
