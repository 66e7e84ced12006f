"""PostgreSQL's errors, in the user's terms."""

import logging
import re

import psycopg

from ftran.errors import Code, FtranError

# It logs a rollback that failed on a lost connection, outside our format; we report the loss ourselves.
logging.getLogger("psycopg").addHandler(logging.NullHandler())
logging.getLogger("psycopg").propagate = False

_RUN_AGAIN = "Run the same command again once the database is ready: it goes on where it stopped."
_CHECK_URL = "Check url under [database] in ftran.toml, or FTRAN_DATABASE_URL."
READ_ONLY_HINT = f"Run again once it takes writes, as after a failover. Is it a standby? {_CHECK_URL}"
_LOGIN = (Code.LOGIN_REFUSED, f"{_CHECK_URL} The server's pg_hba.conf must also admit the role.")
_NO_DATABASE = (Code.SETUP_FAULT, f"{_CHECK_URL} ftran makes its own schema, but not the database.")
_NO_RIGHT = (Code.SETUP_FAULT, "Have an administrator GRANT the right to ftran's role, then run again.")
_OVERLOADED = (Code.INTERRUPTED, f"The server is short of memory or connections. {_RUN_AGAIN}")
_NO_ROOM = (Code.INTERRUPTED, "Free some space on the database's disk, then run the same command again.")
_OTHER = (Code.SETUP_FAULT, "Check the request type's services, and the tables and triggers that they use.")

# By SQLSTATE, else by its class: the first two characters.
_BY_STATE = {
    "08": (Code.INTERRUPTED, _RUN_AGAIN),
    "25006": (Code.INTERRUPTED, READ_ONLY_HINT),
    "25P03": (Code.INTERRUPTED, _RUN_AGAIN),
    "25P04": (Code.INTERRUPTED, "Run again. If it recurs, raise transaction_timeout for ftran's role."),
    "28": _LOGIN,
    "3D": _NO_DATABASE,
    "3F": (Code.SETUP_FAULT, "Create the schema, or correct its name in the request type, then run again."),
    "40": (Code.INTERRUPTED, "Another transaction was in the way. Run the same command again."),
    "42501": _NO_RIGHT,
    "42601": (Code.SETUP_FAULT, "Correct the SQL in the request type's services: a .sql file, or a `when`."),
    "42703": (Code.SETUP_FAULT, "Add the column, or correct its name in the request type, then run again."),
    "42P01": (Code.SETUP_FAULT, "Create the table, or correct its name in the request type, then run again."),
    "53": _OVERLOADED,
    "53100": _NO_ROOM,
    "55006": (Code.INTERRUPTED, _RUN_AGAIN),
    "55P03": (Code.INTERRUPTED, "Another session holds a lock that ftran needs. Run again when it is done."),
    "57": (Code.INTERRUPTED, _RUN_AGAIN),
    "57014": (Code.INTERRUPTED, "Run again. If it recurs, raise statement_timeout or lower unit_records."),
    "58": (Code.INTERRUPTED, f"The server's log names the cause. {_RUN_AGAIN}"),
}

# libpq gives no SQLSTATE for a failure to connect, only words.
_BY_WORDS = {
    r"authentication failed|no password supplied|pg_hba\.conf|not permitted to log in": _LOGIN,
    r'role ".*" does not exist': _LOGIN,
    r'database ".*" does not exist': _NO_DATABASE,
    r"permission denied for database": _NO_RIGHT,
    r"too many (clients|connections)|connection slots": _OVERLOADED,
    r"No space left|could not write init file": _NO_ROOM,
    r"certificate|does not support SSL|invalid .*value|invalid port|service .*not found": (
        Code.SETUP_FAULT,
        _CHECK_URL,
    ),
}

# The classes whose messages name only objects and causes. Any other may quote a record.
_CLASSES_WITHOUT_DATA = {"08", "0A", "25", "28", "3D", "3F", "40", "42", "53", "54", "55", "57", "58"}


def explain(error: psycopg.Error) -> FtranError:
    """The FtranError to raise in place of `error`. What may quote data is only in its `values`."""
    state, diag = error.sqlstate, error.diag
    if state is None:
        return _explain_client_error(error)
    code, hint = _BY_STATE.get(state) or _BY_STATE.get(state[:2]) or _OTHER
    # The statement that a transient error happened to meet says nothing of its cause.
    private = [diag.message_detail, None if code is Code.INTERRUPTED else diag.context]
    if _may_quote_data(state, diag):
        name = diag.constraint_name or diag.column_name
        where = f" at {name}" if name and not _written_by_a_function(diag) else ""
        message = f"The database refused a statement{where} (SQLSTATE {state})."
        private = [diag.message_primary, diag.message_hint, *private]
    else:
        message = f"The database reports: {_sentence(diag.message_primary or state)}"
        hint = f"{diag.message_hint} {hint}" if diag.message_hint and state != "53100" else hint
    return FtranError(code, message, hint, " ".join(_sentence(part) for part in private if part))


def _explain_client_error(error: psycopg.Error) -> FtranError:
    words = _sentence(str(error))
    if not isinstance(error, psycopg.OperationalError):
        message = f"A statement could not be run on the database ({type(error).__name__})."
        return FtranError(_OTHER[0], message, _OTHER[1], words)
    for pattern, (code, hint) in _BY_WORDS.items():
        if re.search(pattern, words):
            return FtranError(code, f"Could not connect to the database: {words}", hint)
    words = re.sub(r"consuming input failed: | This probably means.*request", "", words)
    return FtranError(Code.INTERRUPTED, f"The database is out of reach: {words}", _RUN_AGAIN)


def _may_quote_data(state: str, diag: psycopg.errors.Diagnostic) -> bool:
    # Types such as tsvector and ltree call a bad value a syntax error too.
    if state == "42601" and not re.match(r"scan|gram|parse|analyze|pl_", diag.source_file or ""):
        return True
    return state[:2] not in _CLASSES_WITHOUT_DATA or _written_by_a_function(diag)


def _written_by_a_function(diag: psycopg.errors.Diagnostic) -> bool:
    """RAISE can put a value under any SQLSTATE, and EXECUTE can put one in a name or in SQL."""
    return diag.source_function == "exec_stmt_raise" or "EXECUTE" in (diag.context or "")


def _sentence(text: str) -> str:
    line = " ".join(text.split())
    return line if line.endswith((".", "?")) else f"{line}."
