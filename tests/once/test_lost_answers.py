"""A connection may be lost at a COMMIT or a ROLLBACK, where the client cannot know what became of it."""

import socket
import tempfile
import threading
from contextlib import contextmanager, suppress

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ftran.config.home import Home
from ftran.engine.error_mapping import explaining
from ftran.errors import Code, FtranError
from ftran.store.database import Database
from tests.invariants import check_records


@contextmanager
def losing_a_commits_answer(url, number):
    """A URL through which the server gets that COMMIT, and the client loses its connection."""
    server, commits = conninfo_to_dict(url), iter(range(1, 10**6))
    name = f".s.PGSQL.{server.get('port', 5432)}"

    def pass_on(source, sink, cut):
        with suppress(OSError):
            while data := source.recv(2**16):
                if cut and b"COMMIT\0" in data and next(commits) == number:
                    source.shutdown(socket.SHUT_RDWR)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                client, upstream = listener.accept()[0], socket.socket(socket.AF_UNIX)
                upstream.connect(f"{server['host']}/{name}")
                for ends in ((client, upstream, True), (upstream, client, False)):
                    threading.Thread(target=pass_on, args=ends, daemon=True).start()

    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/{name}")
        listener.listen()
        threading.Thread(target=accept, daemon=True).start()
        yield make_conninfo(url, host=folder)
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("atomic", ["false", "true"])
def test_whichever_commit_gets_no_answer_each_record_is_applied_once(site, monkeypatch, atomic):
    site.sql("CREATE TABLE entry (id text)")
    site.configure("unit_records = 2")
    site.request_type(
        f'atomic = {atomic}\nfields = [{{ name = "id" }}]\n[[services]]\nkind = "insert"\ntable = "entry"'
    )
    assert site.run("--if-no-file", "ok").exit == 0
    for number in range(1, 50):
        site.drop(f"{number}.csv", "id\n" + "".join(f"{number}-{n}\n" for n in range(3)))
        with losing_a_commits_answer(site.url, number) as url, monkeypatch.context() as patch:
            patch.setenv("FTRAN_DATABASE_URL", url)
            first = site.run("--threads", 1)
        assert first.exit in (0, 75), first.output
        assert site.run("--if-no-file", "ok").exit == 0
        assert site.sql("SELECT count(*), count(DISTINCT id) FROM entry") == [(3 * number, 3 * number)]
        if first.exit == 0:
            break
    assert number > 2
    assert site.sql("SELECT DISTINCT status, processed FROM ftran.file_request") == [("COMPLETE", 3)]
    check_records(site)


def test_a_connection_lost_at_a_rollback_interrupts(site):
    connection = Database(Home.load(site.home)).connect()
    with pytest.raises(FtranError) as raised, explaining(), connection.transaction() as transaction:
        site.sql("SELECT pg_terminate_backend(%s, 5000)", connection.info.backend_pid)
        raise psycopg.Rollback(transaction)
    connection.close()
    assert raised.value.code == Code.INTERRUPTED
