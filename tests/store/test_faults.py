import psycopg
import pytest

from ftran.errors import Code
from ftran.store.faults import explain


@pytest.fixture
def connection(database_url):
    with psycopg.connect(database_url, autocommit=True) as connection:
        yield connection


def fault(connection, statement, parameters=None):
    with pytest.raises(psycopg.Error) as caught:
        connection.execute(statement, parameters)
    return explain(caught.value)


def raising(state):
    return f"DO $$ BEGIN RAISE 'SECRET' USING ERRCODE = '{state}', HINT = 'SECRET', COLUMN = 'SECRET'; END $$"


@pytest.mark.parametrize(
    ("statement", "named", "hinted"),
    [
        ("TABLE absent", "absent", "Create the table"),
        ("SELECT absent FROM pg_class", "absent", "Add the column"),
        ("TABLE pg_authid", "pg_authid", "GRANT"),
        ("SELEC 1", "SELEC", "Correct the SQL"),
        ("DO $$ BEGIN DELETE FROM absent; END $$", "absent", "Create the table"),
    ],
)
def test_a_fault_of_the_set_up_is_named_with_its_remedy(connection, statement, named, hinted):
    error = fault(connection, statement)
    assert error.code is Code.SETUP_FAULT
    assert named in error.message
    assert hinted in error.hint


@pytest.mark.parametrize(
    "statement",
    [
        "SET statement_timeout = 1; SELECT pg_sleep(10)",
        "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(10)",
        *map(raising, ["disk_full", "out_of_memory", "too_many_connections", "deadlock_detected"]),
    ],
)
def test_a_passing_fault_is_an_interruption(connection, statement):
    assert fault(connection, statement).code is Code.INTERRUPTED


def test_a_lock_time_out_is_an_interruption(connection, database_url):
    connection.execute("SELECT pg_advisory_lock(1)")
    with psycopg.connect(database_url, autocommit=True) as second:
        assert fault(second, "SET lock_timeout = 1; SELECT pg_advisory_lock(1)").code is Code.INTERRUPTED


def test_a_closed_connection_is_an_interruption(connection):
    connection.close()
    assert fault(connection, "SELECT 1").code is Code.INTERRUPTED


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT 'SECRET'::integer",
        "CREATE TABLE t (a text UNIQUE); INSERT INTO t VALUES ('SECRET'), ('SECRET')",
        "CREATE TABLE t (a text, b text NOT NULL); INSERT INTO t VALUES ('SECRET')",
        "DO $$ BEGIN EXECUTE 'SECRET'; END $$",
        "SELECT 'SECRET !'::tsquery",
        "SELECT ''' SECRET'::tsvector",
        *map(raising, ["P0001", "ZZ123", "42501", "55P03"]),
    ],
)
def test_data_is_only_in_values(connection, statement):
    error = fault(connection, statement)
    assert "SECRET" not in error.message + error.hint
    assert "SECRET" in error.values


def test_the_drivers_own_complaint_about_a_value_is_only_in_values(connection):
    error = fault(connection, "SELECT %s", ["\0"])
    assert "NUL" in error.values
    assert "NUL" not in error.message
