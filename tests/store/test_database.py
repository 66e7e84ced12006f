import socket
import traceback
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ftran.errors import Code, FtranError
from ftran.store import database
from tests.fixtures.postgres import ROLE, url_for


def refusal(database):
    with pytest.raises(FtranError) as caught:
        database.connect()
    return caught.value


def everything_shown(error):
    return "".join([error.message, error.hint, error.values, *traceback.format_exception(error)])


def set_defaults(admin_url, database_name, defaults):
    with psycopg.connect(admin_url, autocommit=True) as admin:
        for name, value in defaults.items():
            admin.execute(f"ALTER DATABASE {database_name} SET {name} = '{value}'")


def shown(connection, names):
    return {name: connection.execute(f"SHOW {name}").fetchone()[0] for name in names}


@contextmanager
def unused_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_session_is_the_same_whatever_the_servers_defaults(
    database_at, database_url, admin_url, database_name
):
    before_and_after = {
        "client_encoding": ("LATIN1", "UTF8"),
        "DateStyle": ("German, DMY", "ISO, DMY"),
        "standard_conforming_strings": ("off", "on"),
        "default_transaction_isolation": ("serializable", "read committed"),
        "jit": ("on", "off"),
        "temp_buffers": ("1MB", "64MB"),
        "work_mem": ("1MB", "64MB"),
        "synchronous_commit": ("off", "on"),
        "idle_session_timeout": ("1min", "0"),
        "idle_in_transaction_session_timeout": ("1min", "0"),
        "application_name": ("other", "ftran"),
    }
    set_defaults(admin_url, database_name, {name: pair[0] for name, pair in before_and_after.items()})
    with database_at(database_url).connect() as connection:
        assert connection.autocommit
        assert shown(connection, before_and_after) == {name: p[1] for name, p in before_and_after.items()}


def test_more_memory_and_stricter_commits_are_kept(database_at, database_url, admin_url, database_name):
    generous = {"work_mem": "1GB", "synchronous_commit": "remote_apply"}
    set_defaults(admin_url, database_name, generous)
    with database_at(database_url).connect_unchecked() as connection:
        assert shown(connection, generous) == generous


def test_the_url_overrides_time_outs_and_keep_alives(database_at, database_url):
    with database_at(f"{database_url}&connect_timeout=77").connect_unchecked() as connection:
        parameters = connection.info.get_parameters()
    assert (parameters["connect_timeout"], parameters["keepalives_idle"]) == ("77", "30")


def test_a_configured_url_makes_no_embedded_cluster(database_at, database_url, tmp_path):
    configured = database_at(database_url)
    configured.connect().close()
    assert (configured.url, configured.embedded) == (database_url, None)
    assert not (tmp_path / "var").exists()


def test_a_database_that_is_not_utf8_is_refused(database_at, cluster_url):
    with psycopg.connect(cluster_url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
        error = refusal(database_at(url_for(cluster_url, "latin", ROLE)))
        admin.execute("DROP DATABASE latin")
    assert error.code is Code.SETUP_FAULT
    assert "LATIN1" in error.message


def test_a_server_older_than_the_oldest_supported_is_refused(database_at, database_url, monkeypatch):
    monkeypatch.setattr(database, "OLDEST_MAJOR", 99)
    error = refusal(database_at(database_url))
    assert error.code is Code.SETUP_FAULT
    assert "needs 99 or later" in error.message


@pytest.mark.parametrize(
    ("name", "role", "code"), [("absent", ROLE, Code.SETUP_FAULT), ("postgres", "absent", Code.LOGIN_REFUSED)]
)
def test_a_missing_database_or_role_is_named(database_at, cluster_url, name, role, code):
    error = refusal(database_at(url_for(cluster_url, name, role)))
    assert error.code is code
    assert '"absent" does not exist' in error.message


def test_a_wrong_password_is_refused_and_not_shown(database_at, cluster_url, admin_url, database_name):
    folder = Path(psycopg.conninfo.conninfo_to_dict(cluster_url)["host"])
    rules = folder / "data/pg_hba.conf"
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute("CREATE ROLE guarded LOGIN PASSWORD 'right'")
        rules.write_text(f"local all guarded scram-sha-256\n{rules.read_text()}")
        admin.execute("SELECT pg_reload_conf()")
        loaded = "SELECT pg_conf_load_time() > backend_start FROM pg_stat_get_activity(pg_backend_pid())"
        while not admin.execute(loaded).fetchone()[0]:
            pass
    url, secret = url_for(cluster_url, database_name, "guarded"), "hunter2"
    database_at(f"{url}&password=right").connect_unchecked().close()
    for wrong in (url, f"{url}&password={secret}"):
        error = refusal(database_at(wrong))
        assert error.code is Code.LOGIN_REFUSED
        assert secret not in everything_shown(error)


def test_a_server_out_of_reach_is_an_interruption(database_at):
    with unused_port() as port:
        assert refusal(database_at(f"postgresql://u@127.0.0.1:{port}/d")).code is Code.INTERRUPTED


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    marks=st.text("@/:?#%&= '[]x", max_size=3),
    form=st.sampled_from(
        ["postgresql://u:{}@/d?host={}", "postgres:/u:{}@/d?host={}", "password={} host={}"]
    ),
)
def test_no_password_shows_however_badly_it_is_quoted(database_at, tmp_path, marks, form):
    # The host is a folder without a socket, so no connection leaves the test.
    error = refusal(database_at(form.format(f"HEAD{marks}TAIL", tmp_path)))
    assert not any(part in f"{error.message}{error.hint}{error.values}" for part in ("HEAD", "TAIL"))
    assert error.__context__ is None or error.__suppress_context__
