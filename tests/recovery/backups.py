"""Real dumps and restores, and commands that are stopped dead at any statement."""

import itertools
import json
import subprocess
import threading
from contextlib import contextmanager, suppress

import psycopg

from ftran.config.home import Home
from ftran.engine.context import Engine
from ftran.features.ingest import ingest
from ftran.features.ingest.body import read_post
from ftran.store.embedded import find_programs

_numbers = itertools.count(1)


def dump(site):
    path = site.home.parent / f"{next(_numbers)}.dump"
    _run("pg_dump", "-Fc", "-Z0", "--no-sync", "-f", path, site.url)
    return path


def restore(site, path):
    site.sql("DROP SCHEMA IF EXISTS ftran CASCADE; DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    site.sql("DEALLOCATE ALL")
    _run("pg_restore", "--single-transaction", "--clean", "--if-exists", "-d", site.url, path)


def _run(program, *arguments):
    done = subprocess.run([find_programs(None) / program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class Killed(BaseException):
    pass


@contextmanager
def at_statement(nth, action):
    """Call `action` before the nth statement, of any thread."""
    execute, count, lock = psycopg.Cursor.execute, itertools.count(1), threading.Lock()
    killed = threading.Event()

    def counted(*arguments, **keywords):
        with lock:
            if killed.is_set():
                raise Killed
            if next(count) == nth and action() is Killed:
                killed.set()
                raise Killed
        return execute(*arguments, **keywords)

    psycopg.Cursor.execute = counted
    try:
        with suppress(Killed):
            yield killed
    finally:
        psycopg.Cursor.execute = execute


def killed_at(nth):
    """From that statement on, nothing more reaches the database."""
    return at_statement(nth, lambda: Killed)


def post(site, records, keys=None, code="T"):
    """As the Ingest API does it. Returns each record's file and number."""
    body = json.dumps({"records": records} | ({"idempotency_keys": keys} if keys else {}))
    with Engine(Home.load(site.home), "poster") as engine:
        places = ingest.take(engine, engine.home.request_type(code), read_post(body.encode(), None))
        ingest.advance_posts(engine, code)
    return [tuple(place) for place in places]
