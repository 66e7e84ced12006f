"""The HTTP servers of the benchmarks, on loopback: ftran's portal, and systems that ftran calls."""

import json
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx

from benchmarks.bench_home import BenchHome
from ftran.config.home import Home
from ftran.portal.access import accounts, sessions
from ftran.portal.access.visit import CSRF_HEADER, csrf_token_of


@contextmanager
def portal(home: BenchHome, **client_options: Any) -> Iterator[httpx.Client]:
    log = home.path / "portal.log"
    command = home.command("portal", "--port", "0", "--log-format", "json")
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as process:
        try:
            while "\n" not in (text := log.read_text()) and process.poll() is None:
                time.sleep(0.05)
            if '"listening"' not in text:
                sys.exit(f"The portal did not start: {log.read_text()}")
            url = json.loads(text.splitlines()[0])["listening"]
            with httpx.Client(base_url=url, trust_env=False, timeout=120, **client_options) as client:
                yield client
        finally:
            process.terminate()


def signed_in(home: BenchHome) -> dict[str, Any]:
    """For `portal`: the options of an operator's browser."""
    connection, loaded = home.connection, Home.load(home.path)
    accounts.add_account(connection, loaded, "benchmark", "operator", "operator")
    session = sessions.start(connection, loaded.portal, accounts.get(connection, "operator"))
    return {"cookies": {"ftran_session": session}, "headers": {CSRF_HEADER: csrf_token_of(session)}}


def with_token(home: BenchHome, role: str) -> dict[str, Any]:
    """For `portal`: the options of a program that calls the API."""
    home.timed("user", "add", "program", "--role", role, "--no-password")
    token = subprocess.check_output(home.command("token", "add", "program"), stderr=subprocess.DEVNULL)
    return {"headers": {"Authorization": f"Bearer {token.decode().strip()}"}}


@contextmanager
def answering(answer: Callable[[Any], tuple[int, object]]) -> Iterator[str]:
    """The URL of a server that gives each post's JSON to `answer`, for a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            status, body = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@dataclass
class Subscriber:
    """While it is down, a run leaves its changes in the outbox and does not stay to send them."""

    config: str = ""
    is_up: bool = False
    events: int = 0

    def answer(self, post: Any) -> tuple[int, object]:
        self.events += len(post["events"]) * self.is_up
        return 200 if self.is_up else 503, {}


@contextmanager
def subscribed(home: BenchHome, *entities: str) -> Iterator[Subscriber]:
    subscriber, secret = Subscriber(), home.path / "subscriber_secret"
    secret.touch(mode=0o600)
    secret.write_text(secrets.token_hex())
    with answering(subscriber.answer) as url:
        keys = f"url = '{url}', secret_file = '{secret.name}', entities = {list(entities)}"
        subscriber.config = f"\n[subscribers]\nbench = {{ {keys} }}\n"
        yield subscriber
