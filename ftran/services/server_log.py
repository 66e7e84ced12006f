"""Keeps values out of PostgreSQL's own log, which quotes the statements that fail, and their rows."""

from contextlib import suppress

import psycopg

from ftran.errors import Code, FtranError
from ftran.store.database import Connection

_TELLING = """
SELECT name, quiet, quote_ident(session_user) FROM (VALUES
    ('log_min_messages', 'log', current_setting('log_min_messages') NOT IN ('log', 'fatal', 'panic')),
    ('log_parameter_max_length', '0', current_setting('log_parameter_max_length') <> '0' AND (
        current_setting('log_statement') IN ('mod', 'all')
        OR current_setting('log_min_duration_statement') <> '-1'
        OR current_setting('log_min_duration_sample') <> '-1'
        OR current_setting('log_transaction_sample_rate') <> '0'))
) AS settings (name, quiet, tells) WHERE tells"""


def require_silence(connection: Connection, function: str) -> None:
    """For the session. The errors of a function's statements cannot be caught inside the server."""
    for name, quiet, _ in connection.execute(_TELLING).fetchall():
        with suppress(psycopg.errors.InsufficientPrivilege), connection.transaction():
            connection.execute("SELECT set_config(%s, %s, false)", [name, quiet])
    if telling := connection.execute(_TELLING).fetchall():
        cure = " ".join(f"ALTER ROLE {role} SET {name} = {quiet};" for name, quiet, role in telling)
        raise FtranError(
            Code.SETUP_FAULT,
            f"The database server's log would quote secret values from the statements of {function}.",
            f"Have an administrator run `{cure}`, then run again.",
        )
