from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import psycopg
import pytest

from ftran.errors import Code, FtranError
from ftran.store import migrations
from ftran.store.migrations import migrate, pending
from tests.fixtures.postgres import ROLE


@pytest.fixture
def database(database_at, database_url):
    return database_at(database_url)


@pytest.fixture
def connection(database):
    with database.connect_unchecked() as connection:
        yield connection


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two migrations in place of the shipped ones."""
    monkeypatch.setattr(migrations, "FOLDER", tmp_path)
    (tmp_path / "0001_table.sql").write_text("CREATE TABLE ftran.note (body text); SELECT pg_sleep(0.05)")
    (tmp_path / "0002_row.sql").write_text("INSERT INTO ftran.note VALUES ('100% é')", encoding="utf-8")
    return tmp_path


def notes(connection):
    return [body for (body,) in connection.execute("SELECT body FROM ftran.note")]


def has_schema(connection):
    return connection.execute("SELECT to_regnamespace('ftran') IS NOT NULL").fetchone()[0]


def at_once(count, action):
    barrier = Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: (barrier.wait(), action())[1], range(count)))


def test_an_ordinary_role_gets_the_shipped_schema_on_first_use(database, connection):
    names = pending(connection)
    assert [int(name[:4]) for name in names] == list(range(1, len(names) + 1)) != []
    assert names == sorted(file.name for file in migrations.FOLDER.iterdir() if file.name.endswith(".sql"))
    assert not has_schema(connection)
    database.connect().close()
    assert pending(connection) == migrate(connection) == []


def test_first_uses_at_once_make_the_schema_once(folder, database, connection):
    at_once(4, lambda: database.connect().close())
    assert notes(connection) == ["100% é"]


def test_an_older_schema_is_refused_until_it_is_migrated(folder, database, connection):
    assert migrate(connection) == ["0001_table.sql", "0002_row.sql"]
    (folder / "0003_more.sql").write_text("INSERT INTO ftran.note VALUES ('more'); SELECT pg_sleep(0.05)")
    with pytest.raises(FtranError) as caught:
        database.connect()
    assert caught.value.code is Code.SCHEMA_VERSION
    assert "ftran db migrate" in caught.value.hint

    def upgrade():
        with database.connect_unchecked() as own:
            return migrate(own)

    assert sorted(at_once(3, upgrade)) == [[], [], ["0003_more.sql"]]
    with database.connect() as current:
        assert notes(current) == ["100% é", "more"]


def test_an_upgrade_is_refused_while_an_earlier_release_is_at_work(folder, database, connection):
    migrate(connection)
    with database.connect() as running:
        running.execute("SELECT pg_advisory_lock(-7)")
        assert migrate(connection) == []
        (folder / "0003_more.sql").write_text("INSERT INTO ftran.note VALUES ('more')")
        with pytest.raises(FtranError, match=f"at work: server process {running.info.backend_pid}"):
            migrate(connection)
        running.execute("SELECT pg_advisory_unlock_all()")
        assert migrate(connection) == ["0003_more.sql"]


def test_a_newer_schema_is_refused_by_everything(folder, database, connection):
    migrate(connection)
    (folder / "0002_row.sql").unlink()
    for action in (database.connect, lambda: pending(connection), lambda: migrate(connection)):
        with pytest.raises(FtranError, match="newer") as caught:
            action()
        assert caught.value.code is Code.SCHEMA_VERSION


def test_a_failed_upgrade_keeps_the_steps_before_it_and_nothing_of_its_own(folder, connection):
    migrate(connection)
    (folder / "0003_good.sql").write_text("INSERT INTO ftran.note VALUES ('good')")
    (folder / "0004_bad.sql").write_text("INSERT INTO ftran.note VALUES ('bad'); TABLE absent")
    with pytest.raises(FtranError, match="absent"):
        migrate(connection)
    assert (notes(connection), pending(connection)) == (["100% é", "good"], ["0004_bad.sql"])


def test_a_first_use_that_fails_leaves_no_half_schema(folder, database, connection):
    (folder / "0003_bad.sql").write_text("TABLE absent")
    with pytest.raises(FtranError):
        database.connect()
    assert not has_schema(connection)


def test_a_role_that_may_not_make_schemas_uses_the_one_made_for_it(
    folder, database, admin_url, database_name
):
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {database_name} OWNER TO postgres")
        with pytest.raises(FtranError) as caught:
            database.connect()
        assert caught.value.code is Code.SETUP_FAULT
        assert "CREATE SCHEMA ftran AUTHORIZATION" in caught.value.hint
        admin.execute(f"CREATE SCHEMA ftran AUTHORIZATION {ROLE}")
    with database.connect() as connection:
        assert notes(connection) == ["100% é"]
