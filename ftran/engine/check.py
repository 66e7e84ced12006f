"""`ftran check` tries everything that a run needs, and changes nothing. A pack's set-up ends with it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial

import polars as pl
import psycopg
from psycopg import pq

from ftran.config import home_upgrade, toml
from ftran.config.home import Home
from ftran.config.new_home import Pack
from ftran.config.request_type import RequestType
from ftran.engine import planning
from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.engine.notices import check_receipt_path
from ftran.engine.offline_check import OfflineChecker, check_code_and_posts, schedule_notes, written_paths
from ftran.engine.run import CheckedSource, Source, error_log_folder
from ftran.engine.type_check import try_expressions
from ftran.errors import Code, FtranError
from ftran.features.exports import standing
from ftran.features.history import tracking
from ftran.features.recovery.manifests import require_current
from ftran.intake import archive
from ftran.intake.pgp import check_keys
from ftran.outbox import publishing, webhook
from ftran.outbox.mail import check_mail
from ftran.outbox.webhook import check_webhooks
from ftran.secrecy.causes import is_confidential
from ftran.services import refusal, table_checks
from ftran.services.plan import Plan
from ftran.services.script import split_statements, tangled_query
from ftran.services.sql_stage import check_sql
from ftran.store import files, locks, migrations
from ftran.store.database import Connection, require_writable
from ftran.store.embedded import find_programs
from ftran.store.faults import explain

_SYNTAX_ERROR = b"42601"


@dataclass(frozen=True)
class Finding:
    subject: str
    outcome: str | FtranError


def check(engine: Engine, only_type: str | None = None, *, offline: bool = False) -> Iterator[Finding]:
    home = engine.home
    feeds = {name: feed for name, feed in home.feeds.items() if only_type in (None, feed.request_type)}
    with ExitStack() as opened:
        checker = OfflineChecker(engine) if offline else _Checker(engine, opened, only_type)
        checks: dict[str, Callable[[], str]] = {}
        if isinstance(checker, _Checker):
            checks["database"] = checker.database
        for name in sorted(_locations_of(home, only_type, feeds) - {"INSTALL_DIR"}):
            checks[f"location @{name}"] = partial(checker.location, name)
        if not only_type:
            checks |= checker.of_the_whole_home()
        for code in [only_type] if only_type else home.request_type_codes():
            # A feed may give it fields, so a type that has feeds is checked through them.
            if not any(feed.request_type == code for feed in feeds.values()):
                checks[f"request type {code}"] = partial(checker.request_type, Source(code, ""))
        checks |= {f"feed {name}": partial(checker.feed, name) for name in feeds}
        for name, export in home.exports.items():
            if only_type in (None, export.layout):
                checks[f"export {name}"] = partial(standing.check, engine, name, offline=offline)
        for subject, run_check in checks.items():
            try:
                with explaining():
                    outcome: str | FtranError = run_check()
            except FtranError as error:
                outcome = error
            yield Finding(subject, outcome)
    if not only_type and (outdated := home_upgrade.outdated_error(home.path)):
        yield Finding("shipped files", outdated)


def _locations_of(home: Home, only_type: str | None, feeds: Iterable[str]) -> set[str]:
    if not only_type:
        return set(home.locations)
    paths = []
    for source in [Source.of_feed(home, name) for name in feeds] or [Source(only_type, "")]:
        paths.append(source.file_path)
        with suppress(FtranError):  # The type's own check reports it.
            paths += written_paths(
                home, source, home.settings(home.request_type(only_type), source.feed_name)
            )
    return {path[1:].partition("/")[0] for path in paths if path.startswith("@")} & home.locations.keys()


def set_up_pack(engine: Engine, name: str, *, sample_data: bool) -> list[str]:
    """For a pack that lies in the home. All or nothing, and safe to run again. Returns what it did."""
    connection, folder = engine.connection, engine.home.path / "packs" / name
    pack = Pack.read(folder)
    if sample_data and not pack.sample:
        raise FtranError(Code.INVALID_CONFIG, f"The pack {name} has no sample.", "Leave out --sample-data.")
    scripts = [*pack.sql, *([pack.sample] if sample_data and pack.sample else [])]
    with connection.transaction():
        locks.lock_for_transaction(connection, f"pack {name}")
        for script in scripts:
            with toml.naming(f"packs/{name}/pack.toml"):
                statements = toml.read_text(folder / script)
            try:
                connection.execute(statements.encode())
            except psycopg.Error as error:
                fault = explain(error)
                message = f"packs/{name}/{script} failed, so nothing of the pack was set up. {fault.message}"
                hint = "Remove the cause, then run the same command again."
                raise FtranError(fault.code, message, hint, fault.values) from None
        tracked = tracking.track(connection, engine.home)
        files.list_request_types(connection, engine.home)
    return [f"Ran {', '.join(scripts)}."] * bool(scripts) + tracked


class _Checker:
    def __init__(self, engine: Engine, opened: ExitStack, only_type: str | None) -> None:
        self._only_type = only_type
        self._engine = engine
        self._opened = opened
        self._connection: Connection | None = None

    def of_the_whole_home(self) -> dict[str, Callable[[], str]]:
        home = self._engine.home
        checks: dict[str, Callable[[], str]] = {}
        if home.mail:
            checks["mail"] = partial(check_mail, home)
        if home.alerts.webhooks:
            checks["webhooks"] = partial(check_webhooks, home)
        if home.entities:
            checks["history"] = self.history
        return checks | {f"subscriber {name}": partial(self.subscriber, name) for name in home.subscribers}

    def database(self) -> str:
        embedded = self._engine.database.embedded
        if embedded and not embedded.exists:
            find_programs(None)
            return "embedded; its first use will make it"
        if embedded and not embedded.running:
            self._opened.callback(embedded.stop)
        connection = self._opened.enter_context(closing(self._engine.database.connect_unchecked()))
        require_writable(connection)
        self._connection = connection
        server = f"PostgreSQL {connection.info.server_version // 10_000}{', embedded' if embedded else ''}"
        schema = migrations.describe(connection)
        if not migrations.pending(connection):
            connection.close()  # One at a time, for a pooler that has only one to give.
            self._connection = self._engine.connection
            require_current(self._engine, self._only_type, only_its_own=bool(self._only_type))
        return f"{server}; {schema}"

    def history(self) -> str:
        return tracking.describe(self._connected(), self._engine.home)

    def subscriber(self, name: str) -> str:
        home, connection = self._engine.home, self._connected()
        with closing(webhook.subscriber_receiver(home, name)) as receiver:
            notes = [f"{', '.join(home.subscribers[name].entities)} to {receiver.url.host}"]
        tracking.require_registered(connection, home, name)
        for backlog in (one for one in publishing.backlogs(connection) if one.subscriber == name):
            if backlog.flagged_delivery:
                raise FtranError(
                    Code.NOT_DELIVERED,
                    f"A post is flagged, and up to {backlog.most_rows:,} changed rows wait with it.",
                    f"`ftran outbox --state flagged` shows why. Then: ftran outbox --send-again "
                    f"{backlog.flagged_delivery}",
                )
            notes.append(f"up to {backlog.most_rows:,} changed rows wait")
        return "; ".join(notes)

    def location(self, name: str) -> str:
        folder = self._engine.locations.folder(f"@{name}")
        folder.require(Code.INVALID_PATH)
        read_only = ", read only" if folder.location.read_only else ""
        if folder.is_in_bucket:
            return f"{folder.address}{read_only}{'' if folder.listing() else ', with no objects yet'}"
        return f"{'on SFTP at ' if folder.storage.remote else ''}{folder.path}{read_only}"

    def feed(self, name: str) -> str:
        source, locations = Source.of_feed(self._engine.home, name), self._engine.locations
        times = schedule_notes(self._engine.home, name)
        locations.folder(source.file_path).require(Code.INVALID_PATH)
        if log_folder := error_log_folder(self._engine, source):
            locations.folder(log_folder).can_put(Code.INVALID_ERROR_LOG_PATH)
        return "; ".join(
            [f"{source.request_type} from {source.file_path}", self.request_type(source), *times]
        )

    def request_type(self, source: Source) -> str:
        home, locations = self._engine.home, self._engine.locations
        checked = CheckedSource(self._engine, source)
        request_type, settings = checked.request_type, checked.settings
        check_receipt_path(self._engine, settings, source.file_path)
        if settings.receipt_path:
            locations.folder(settings.receipt_path).require_not_read_only(Code.INVALID_CONFIG)
        folder = checked.folder if source.file_path else None
        for path in (settings.archive_path, settings.archive_error_path) if settings.archive else ():
            if folder:
                archive.can_archive(folder, locations.folder(path))
            archive.try_archiving(folder, locations.folder(path))
        if folder:
            checked.drop_folder(self._connection, claim=False)
        for service in (one for one in request_type.services if one.kind == "python"):
            if settings.encryption or self._is_confidential(request_type):
                refusal.require_silence(self._connected(), str(service.function))
        keys = [check_keys(settings, home)] if settings.encryption else []
        if request_type.members:
            members = (f"{code} ({self._of_type(one)})" for code, one in checked.members.items())
            return "; ".join(
                [f"zip of {', then '.join(members)}{', all or none' * request_type.atomic}", *keys]
            )
        return "; ".join([self._of_type(request_type), *keys])

    def _of_type(self, request_type: RequestType) -> str:
        check_code_and_posts(request_type)
        return f"{request_type.file.format}, {self._services(request_type)}"

    def _is_confidential(self, request_type: RequestType) -> bool:
        if migrations.pending(connection := self._connected()):
            return request_type.has_sensitive_fields
        return is_confidential(connection, self._engine.home, request_type.code)

    def _connected(self) -> Connection:
        if self._connection is None:
            raise FtranError(
                Code.SETUP_FAULT,
                "Its tables cannot be checked without the database.",
                'Create them there: `psql "$(ftran db url)"` opens it, and makes the embedded one.',
            )
        return self._connection

    def _services(self, request_type: RequestType) -> str:
        if not request_type.services and not any(f.references or f.lookup for f in request_type.every_field):
            return "upload only"
        connection = self._connected()
        plan = planning.completed(connection, Plan.make(connection, request_type), self._engine.home.path)
        table_checks.require_no_lost_column(connection, plan)
        try_expressions(plan.request_type)
        _check_syntax(connection, request_type)
        check_sql(connection, plan)
        notes = [", ".join(service.label for service in request_type.services) or "upload only"]
        if plan.changing:
            tables = ", ".join(dict.fromkeys(plan.changing.names.values()))
            notes.append(
                f"one thread, in file order, since its services may change {tables}, which it looks in"
            )
        elif plan.is_tied_by_trigger:
            notes.append("one thread, in file order, since a trigger reads or changes other rows")
        elif tangled_query(request_type):
            notes.append("tangled records on one thread, in file order")
        elif plan.order.serial:
            why = "a constraint or a match spans keys" if plan.order.spans_keys else "its key is looked up"
            notes.append("one thread, in file order" + ("" if request_type.serial else f", since {why}"))
        elif plan.order.key.fields:
            notes.append(f"in order by {', '.join(plan.order.key.names)}")
        if unused := table_checks.unstored_fields(plan):
            notes.append(f"not stored: {', '.join(unused)}")
        if any(service.kind in ("sql", "python") for service in request_type.services):
            decimals = (field for field in request_type.every_field if field.type == "decimal")
            if unbounded := [
                field.name
                for field in decimals
                if field.scale is None and field.name not in plan.requirements.always
            ]:
                notes.append(f"no scale, so a service may round: {', '.join(unbounded)}")
        for target in plan.targets.values():
            if target.looks_up and not target.match_is_indexed:
                notes.append(
                    f"slow: {target.table.name} has no index on {', '.join(c.name for c in target.match)}"
                )
        return "; ".join([*notes, *_tried_lookups(connection, plan)])


def _tried_lookups(connection: Connection, plan: Plan) -> Iterator[str]:
    no_values = dict.fromkeys(plan.request_type.value_names, pl.Series(dtype=pl.String))
    for lookup in plan.lookups:
        lookup.find(connection, no_values)
        yield f"{lookup.field.name} from {lookup.table.name}"
        if not lookup.is_indexed:
            columns = ", ".join(one.column.name for one in lookup.match)
            yield f"slow: {lookup.table.name} has no index on {columns}"


def _check_syntax(connection: Connection, request_type: RequestType) -> None:
    """A rehearsal ends at the first statement that it cannot plan. The server can still parse the rest."""
    for name in (name for one in request_type.services for name in (one.file, one.tangled) if name):
        for statement in split_statements(request_type.source.files[name]):
            parsed = connection.pgconn.prepare(b"", statement.encode())
            if parsed.error_field(pq.DiagnosticField.SQLSTATE) == _SYNTAX_ERROR:
                cause = (parsed.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or b"").decode()
                raise FtranError(Code.SETUP_FAULT, f"request_types/{name}: {cause}.", "Correct its SQL.")
