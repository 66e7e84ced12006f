"""Procrastinate, which delivers tickets to workers. A ticket is a number, so the queue holds no values."""

import logging
from importlib.metadata import version

import procrastinate

from ftran.errors import Code, FtranError
from ftran.store.database import Connection

TASK = "lane"

# Its logs repeat ftran's, with tracebacks.
for _name in ("procrastinate", "psycopg.pool"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False

# Never opened: each ticket is sent in the caller's transaction.
_SENDER = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())


def require_version(connection: Connection) -> None:
    recorded = connection.execute("SELECT procrastinate FROM ftran.queue_version").fetchall()[0][0]
    installed = version("procrastinate")
    if recorded.split(".")[:2] != installed.split(".")[:2]:
        raise FtranError(
            Code.SCHEMA_VERSION,
            f"The database's queue was made by Procrastinate {recorded}, and this host has {installed}.",
            f"Install procrastinate=={recorded} beside ftran.",
        )


def send(connection: Connection, pool: str, ticket: int) -> None:
    with connection.transaction():
        connection.execute("SET LOCAL search_path = ftran")
        try:
            _SENDER.configure_task(TASK, queue=pool, connection=connection).defer(ticket=ticket)
        except procrastinate.exceptions.ConnectorException as error:
            raise error.__cause__ or error from None
