"""A daemon in a process of its own, and ways to wait for what it does."""

import hashlib
import json
import os
import re
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.once.forked import Command

QUICK = """
[daemon]
listen = "127.0.0.1:0"
retry_seconds = 0.1
retry_records_seconds = 0.2
max_retry_seconds = 1
"""


def feed(name="acme", folder="in", more="", code="T", schedule="every_seconds = 1"):
    path = folder if folder.startswith("@") else f"@SHARED_DIR/{folder}"
    return f'[feeds.{name}]\nrequest_type = "{code}"\npath = "{path}"\n{schedule}\n{more}\n'


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return found


def with_checksum(name, content):
    return {name: content, f"{name}.checksum": f"{hashlib.sha256(content).hexdigest()}\n".encode()}


class Daemon:
    def __init__(self, home, **environment):
        descriptor, name = tempfile.mkstemp(suffix=".log", dir=Path(home).parent)
        self._log = Path(name)
        self.process = Command(
            ["daemon", "--log-format", "json", "--home", home], os.devnull, name, environment
        )
        os.close(descriptor)

    @property
    def lines(self):
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def said(self, words):
        return [line for line in self.lines if words in line["message"]]

    def get(self, path):
        (line,) = until(lambda: self.said("Serving"))
        return httpx.get(
            f"http://127.0.0.1:{re.search(r':([0-9]+)', line['message'])[1]}{path}", trust_env=False
        )

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def running(site, **environment):
    daemon = Daemon(site.home, **environment)
    try:
        until(lambda: daemon.said("Started"))
        yield daemon
        assert not daemon.said("INTERNAL_ERROR")
    finally:
        daemon.kill()
        print(daemon._log.read_text())


def files(site):
    """The status, or the code, of each file that was closed."""
    return dict(
        site.sql("""SELECT file_name, coalesce(error_code, status) FROM ftran.file_request
                     WHERE closed_at IS NOT NULL ORDER BY file_id""")
    )


def alerts(site):
    return [kind for (kind,) in site.sql("SELECT kind FROM ftran.outbox_event ORDER BY created_at")]


def await_looks(site, name="acme", count=2):
    """Until the daemon has visited the feed that many more times."""

    def last():
        return site.sql("SELECT next_due FROM ftran.feed_state WHERE feed_name = %s", name)

    for _ in range(count):
        before = last()
        until(lambda before=before: last() != before)
