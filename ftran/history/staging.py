"""Derives, from the mappings, the staging table and the request type that loads each old table's exports."""

from contextlib import suppress

import tomli_w

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.history.mappings import FOLDER, OldSystem
from ftran.store import catalog, locks
from ftran.store.database import Connection
from ftran.store.frames import quote_name

_MARK = "Written by `ftran migrate-history`, which will overwrite it."


def type_code(table: str) -> str:
    return f"{table}_HIST"


def table_name(table: str) -> str:
    return f"ftran.{type_code(table).lower()}"


def column(name: str) -> str:
    return quote_name(name.lower())


def wrote(toml: str) -> bool:
    """Whether this is the text of a request type that stages old history."""
    return toml.startswith(f"# {_MARK}")


def is_staging_type(home: Home, code: str) -> bool:
    with suppress(OSError):
        return wrote((home.path / "request_types" / f"{code}.toml").read_text("utf-8-sig", "replace"))
    return False


def prepare(connection: Connection, home: Home, old: OldSystem) -> None:
    """Make what is missing or out of date."""
    with connection.transaction():
        locks.lock_for_transaction(connection, "history staging")
        for table in old.mappings:
            _make_table(connection, old, table)
            code = type_code(table)
            _write(home, f"{code}.sql", f"-- {_MARK}\n{_script(old, table)}\n")
            _write(home, f"{code}.toml", f"# {_MARK}\n{_request_type(old, table)}")


def _make_table(connection: Connection, old: OldSystem, table: str) -> None:
    name, columns = table_name(table), old.columns(table)
    made = catalog.find(connection, name)
    present = {one.name for one in made.columns} if made else set()
    lacking = [one for one in columns if one.lower() not in present]
    if not lacking:
        return
    if present and connection.execute(f"SELECT 1 FROM {name} LIMIT 1").fetchone():
        # Left empty in the rows already there, the column would seem to have changed.
        raise FtranError(
            Code.SETUP_FAULT,
            f"The mappings now need {', '.join(lacking)} of {table}, which {name} was loaded without.",
            f"Run `DROP TABLE {name}`, then load all of that table's exports again.",
        )
    types = {old.exports.date: "timestamp"}
    definitions = ", ".join(column(one) + " " + types.get(one, 'text COLLATE "C"') for one in columns)
    connection.execute(
        f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name}"
        f" (ftran_file_id bigint NOT NULL, ftran_record_no integer NOT NULL, {definitions})"
    )


def _script(old: OldSystem, table: str) -> str:
    columns = ", ".join(map(column, old.columns(table)))
    return (
        f"INSERT INTO {table_name(table)} (ftran_file_id, ftran_record_no, {columns})\n"
        f"SELECT (SELECT current_setting('ftran.file_id')::bigint), record_no, {columns}\nFROM records;"
    )


def _request_type(old: OldSystem, table: str) -> str:
    exports, code = old.exports, type_code(table)
    fields: dict[str, dict[str, object]] = {name: {"name": name.lower()} for name in old.columns(table)}
    for name in (*old.mappings[table].key, exports.date):
        fields[name]["required"] = True
    for name in old.mappings[table].sensitive:
        fields[name]["sensitive"] = True
    fields[exports.date]["type"] = "timestamp"
    if exports.date_format:
        fields[exports.date]["format"] = exports.date_format
    return tomli_w.dumps(
        {
            "description": f"Snapshots of {table} from the old system, for {FOLDER}/{table}.toml",
            "key": [],
            "duplicate_file_by": [],  # The migration tells a repeated snapshot from a new one.
            "fields": list(fields.values()),
            "file": exports.file,
            "services": [{"kind": "sql", "file": f"{code}.sql"}],
        }
    )


def _write(home: Home, name: str, text: str) -> None:
    path = home.path / "request_types" / name
    try:
        present = path.read_bytes() if path.exists() else None
        if present and _MARK.encode() not in present:
            raise FtranError(
                Code.INVALID_CONFIG,
                f"request_types/{name} is not ftran's own, but the migration needs that name.",
                "Rename it or remove it.",
            )
        if present != text.encode():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(text.encode())
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}."
        raise FtranError(Code.SETUP_FAULT, message, "Run this as the home's owner.") from None
