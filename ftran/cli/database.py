"""The commands under `ftran db`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from ftran.cli.common import HERE, HomeOption, WholeSentences, opened, reporting, say

if TYPE_CHECKING:
    from ftran.store.database import Database

app = typer.Typer(
    cls=WholeSentences,
    help="Show the database's URL, migrate its schema or stop the embedded server.",
    no_args_is_help=True,
)


def _database(home: Path) -> "Database":
    from ftran.config.home import Home
    from ftran.store.database import Database

    return Database(Home.load(home))


@app.command()
def url(home: HomeOption = HERE) -> None:
    """Print the database URL, for psql.

    It starts the embedded server if necessary.
    """
    with reporting():
        say(_database(home).url)


@app.command()
def migrate(home: HomeOption = HERE) -> None:
    """Create or upgrade ftran's schema.

    Also run it after editing [entities] or [subscribers].
    """
    from ftran.features.duplicates.older_files import digest_all_older_files
    from ftran.features.erase.erase import seal_after_earlier_erasures
    from ftran.features.history import tracking
    from ftran.features.search import index
    from ftran.services import table_checks
    from ftran.store import files, migrations

    with opened(home) as engine, closing(engine.database.connect_unchecked()) as connection:
        say(*(f"Applied {name}." for name in migrations.migrate(connection)))
        files.list_request_types(connection, engine.home)
        table_checks.remember_earlier_fields(connection, engine.home)
        say(*tracking.track(connection, engine.home))
        digest_all_older_files(engine)
        seal_after_earlier_erasures(engine)
        index.catch_up(engine)
        say("The schema is current.")


@app.command()
def stop(home: HomeOption = HERE) -> None:
    """Stop the embedded server. The next command that needs it starts it again."""
    with reporting():
        embedded = _database(home).embedded
        if embedded is None:
            say("This home uses a server of yours, which ftran does not stop.")
        else:
            say(
                "The embedded database has stopped."
                if embedded.stop()
                else "The embedded database was not running."
            )
