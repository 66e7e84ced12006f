"""The HTTP endpoints /health and /metrics."""

import json
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime
from http.server import BaseHTTPRequestHandler

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ftran.config.home import Home
from ftran.engine.error_mapping import explaining
from ftran.errors import FtranError
from ftran.features.feeds.status import FeedStatus, overview
from ftran.store.database import Database

_ListProblems = Callable[[], list[str]]

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_GAUGES: dict[str, tuple[str, Callable[[FeedStatus], float | datetime | None]]] = {
    "ok": ("1 unless the feed is failing, held or late", lambda feed: not feed.problems),
    "late": (
        "1 while an expected file is overdue",
        lambda feed: any(p.code == "LATE" for p in feed.problems),
    ),
    "waiting_files": ("Files in its folder, or PENDING", lambda feed: feed.waiting_files),
    "waiting_records": ("Records that are PENDING or RETRY", lambda feed: feed.waiting_records),
    "files_24h": ("Files taken or refused in the last 24 hours", lambda feed: feed.files),
    "refused_files_24h": ("Those of them that are ERROR or REJECT", lambda feed: feed.refused_files),
    "failed_records_24h": ("Their failed records", lambda feed: feed.failed_records),
    "last_file_timestamp_seconds": (
        "Its last file",
        lambda f: f.last_file.accepted_at if f.last_file else None,
    ),
    "last_look_timestamp_seconds": ("The last look at its folder", lambda feed: feed.looked_at),
    "next_due_timestamp_seconds": ("The next look at its folder", lambda feed: feed.next_due),
}


class _Feeds(Collector):
    """From the tables, so that figures survive a restart and include what other processes did."""

    def __init__(self, home: Home, problems: _ListProblems) -> None:
        self._home, self._problems = home, problems

    def collect(self) -> Iterator[Metric]:
        try:
            with explaining(), closing(Database(self._home).connect()) as connection:
                feeds = overview(connection, self._home).feeds
        except FtranError:
            feeds = None
        yield GaugeMetricFamily("ftran_healthy", "1 when /health answers 200", not self._problems())
        yield GaugeMetricFamily("ftran_database_up", "1 when the database answers", feeds is not None)
        for name, (meaning, read) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"ftran_feed_{name}", meaning, labels=["feed"])
            for feed in feeds or ():
                if (value := read(feed)) is not None:
                    gauge.add_metric([feed.name], value.timestamp() if isinstance(value, datetime) else value)
            yield gauge


class Monitor(socketserver.ThreadingTCPServer):
    """Raises OSError if it cannot listen."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, home: Home, problems: _ListProblems) -> None:
        host, _, port = home.daemon.listen.rpartition(":")
        self.address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        super().__init__((host.strip("[]"), int(port)), _Handler)
        self.problems = problems
        self.registry = CollectorRegistry()
        self.registry.register(_Feeds(home, problems))
        ProcessCollector(registry=self.registry)
        # However many ask at once, they cost the database one connection.
        self.scraping = threading.Lock()
        threading.Thread(target=self.serve_forever, name="monitor", daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that hangs up is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: Monitor
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/health":
            problems = self.server.problems()
            body = json.dumps({"healthy": not problems, "problems": problems}).encode()
            self._answer(503 if problems else 200, "application/json", body)
        elif path == "/metrics":
            with self.server.scraping:
                body = generate_latest(self.server.registry)
            self._answer(200, _TEXT_FORMAT, body)
        else:
            self._answer(404, "text/plain", b"There are /health and /metrics.\n")

    def log_message(self, format: str, *args: object) -> None:
        """A scrape is no news."""

    def _answer(self, status: int, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
