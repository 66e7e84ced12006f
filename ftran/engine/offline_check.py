"""`ftran check --offline`: what the home's own files show, with no database, server, key or drop folder."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.engine.context import Engine
from ftran.engine.notices import check_receipt_path
from ftran.engine.run import CheckedSource, Source
from ftran.errors import Code, FtranError
from ftran.features.feeds.status import next_window
from ftran.intake.locations.storage import login_address
from ftran.outbox import webhook
from ftran.records.transform import load_function
from ftran.services import http

_TIME = "%a %Y-%m-%d %H:%M %Z"


class OfflineChecker:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def of_the_whole_home(self) -> dict[str, Callable[[], str]]:
        home = self._engine.home
        urls = {f"alerts.webhooks.{name}": url for name, url in home.alerts.webhooks.items()}
        urls |= {f"subscribers.{name}.url": one.url for name, one in home.subscribers.items()}
        return {key: partial(_host_of, url, key) for key, url in urls.items()}

    def location(self, name: str) -> str:
        home = self._engine.home
        place, config = self._engine.locations.place(f"@{name}"), home.locations[name]
        if "://" in config.url and not config.is_s3:
            login_address(name, home)
        return place

    def feed(self, name: str) -> str:
        source = Source.of_feed(self._engine.home, name)
        notes = [f"{source.request_type} from {source.file_path}", self.request_type(source)]
        return "; ".join([*notes, *schedule_notes(self._engine.home, name)])

    def request_type(self, source: Source) -> str:
        engine, checked = self._engine, CheckedSource(self._engine, source)
        request_type = checked.request_type
        check_receipt_path(engine, checked.settings, source.file_path)
        dropped_in = source.file_path and engine.locations.place(source.file_path)
        for path in written_paths(engine.home, source, checked.settings):
            if engine.locations.place(path) == dropped_in:
                message = f"Files are dropped in {source.file_path}, and ftran would write its own there."
                raise FtranError(Code.INVALID_CONFIG, message, "Give archives and error logs other folders.")
        if source.file_path:
            checked.drop_folder(None, claim=False)
        if request_type.members:
            members = (f"{code} ({_of_type(one)})" for code, one in checked.members.items())
            return f"zip of {', then '.join(members)}"
        return _of_type(request_type)


def check_code_and_posts(request_type: RequestType) -> None:
    """Load its Python, and read the url and the template of each http service."""
    functions = [request_type.file.reader, *(service.function for service in request_type.services)]
    for function in filter(None, (request_type.transform, request_type.validator, *functions)):
        load_function(function)
    for service in (one for one in request_type.services if one.kind == "http"):
        http.check_offline(request_type, service)


def _of_type(request_type: RequestType) -> str:
    check_code_and_posts(request_type)
    services = ", ".join(service.label for service in request_type.services)
    return f"{request_type.file.format}, {services or 'upload only'}"


def written_paths(home: Home, source: Source, settings: Settings) -> list[str]:
    """Where a run for the source puts files."""
    archives = (settings.archive_path, settings.archive_error_path) if settings.archive else ()
    error_logs = home.feed(source.feed_name).error_log_path if source.feed_name else None
    return [path for path in (*archives, error_logs, settings.receipt_path) if path]


def schedule_notes(home: Home, name: str) -> list[str]:
    from ftran.features.feeds.cron import Cron  # It imports APScheduler.

    feed, now, notes = home.feed(name), datetime.now(UTC), []
    if cron := Cron.of(name, feed):
        notes.append(f"next run {cron.next_after(now).astimezone(feed.zone):{_TIME}}")
    if feed.expect:
        deadline = next_window(feed, feed.expect, now).deadline
        notes.append(f"next expected by {deadline.astimezone(feed.zone):{_TIME}}")
        if not home.alerts.has_recipients:
            notes.append("[alerts] names no one to tell when it is late")
    return notes


def _host_of(url: str, key: str) -> str:
    return f"posts to {webhook.valid_url(url, key).host}"
