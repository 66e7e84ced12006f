"""Sets the database up for a pack that was copied into the home."""

import psycopg

from ftran.batch.engine import Engine
from ftran.config import toml
from ftran.config.packs import Pack
from ftran.errors import Code, FtranError
from ftran.history import tracking
from ftran.store import files, locks
from ftran.store.faults import explain


def set_up(engine: Engine, name: str, *, sample_data: bool) -> list[str]:
    """All or nothing, and safe to run again. Returns what it did."""
    connection, folder = engine.connection, engine.home.path / "packs" / name
    pack = Pack.read(folder)
    if sample_data and not pack.sample:
        raise FtranError(Code.INVALID_CONFIG, f"The pack {name} has no sample.", "Leave out --sample-data.")
    scripts = [*pack.sql, *([pack.sample] if sample_data and pack.sample else [])]
    with connection.transaction():
        locks.lock_for_transaction(connection, f"pack {name}")
        for script in scripts:
            with toml.naming(f"packs/{name}/pack.toml"):
                statements = toml.read_text(folder / script)
            try:
                connection.execute(statements.encode())
            except psycopg.Error as error:
                fault = explain(error)
                message = f"packs/{name}/{script} failed, so nothing of the pack was set up. {fault.message}"
                hint = "Remove the cause, then run the same command again."
                raise FtranError(fault.code, message, hint, fault.values) from None
        tracked = tracking.track(connection, engine.home)
        files.list_request_types(connection, engine.home)
    return [f"Ran {', '.join(scripts)}."] * bool(scripts) + tracked
