"""What people are told about files and batches, and the delivery of it."""

import logging
from collections.abc import Collection, Sequence
from typing import Any

import psycopg

from ftran.config.home import Home
from ftran.config.settings import Settings
from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.history import tracking
from ftran.formats.table import column_of, simplified
from ftran.outbox import deliverer, publishing, receipts
from ftran.outbox.deliveries import Delivery
from ftran.outbox.events import raise_alert
from ftran.records.columns import Layout
from ftran.store import details, error_groups, files, queries
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.wording import counted, labelled_cause, printable

_SQL = queries.load(__package__, "notices.sql")
_WITHIN_SECONDS = 8
_MAX_NAME = 100
_NO_FAULTS = (
    Code.NO_FILE,
    Code.UNKNOWN_FILE,
    Code.WRONG_STATUS,
    Code.PURGED,
    Code.FORBIDDEN,
    Code.NEEDS_CHOICE,
    Code.QUEUED,
)

log = logging.getLogger("ftran")


def deliver_due(engine: Engine, within: float | None = _WITHIN_SECONDS, *, is_last: bool = False) -> int:
    """Returns how many deliveries were made. With none due, it costs one query."""
    return deliverer.deliver(engine.connection, engine.home, within, _send_export, is_last=is_last)


def _send_export(home: Home, connection: Connection, delivery: Delivery) -> None:
    from ftran.features.exports import sending  # As every channel, only when something is due on it.

    sending.send(home, connection, delivery)


def deliver_before_exit(engine: Engine) -> None:
    """The last step of a command that reached the database. Nothing here changes how the command ends."""
    try:
        deliver_due(engine, is_last=True)
        _warn_of_unpublished(engine)
    except (psycopg.Error, FtranError, KeyboardInterrupt):
        log.debug("What is due in the outbox waits for the next run.")


def _warn_of_unpublished(engine: Engine) -> None:
    for name, rows, flagged in publishing.backlogs(engine.connection):
        way = "The daemon sends them, or `ftran outbox --deliver`."
        if flagged:
            way = f"A post is flagged. Remove the cause, then: ftran outbox --send-again {flagged}"
        log.warning("Up to %s changed rows have not reached the subscriber %s. %s", f"{rows:,}", name, way)
    for name in engine.home.subscribers:
        try:
            tracking.require_registered(engine.connection, engine.home, name)
        except FtranError as error:
            log.warning("%s %s", error.message, error.hint)


def check_receipt_path(engine: Engine, settings: Settings, drop_folder: str | None) -> None:
    if settings.receipt_path:
        receipts.require_own_folder(engine.locations, engine.home, settings.receipt_path, drop_folder)


def file_ended(engine: Engine, file: File, settings: Settings) -> None:
    """Add the file's alert and receipt. Call it before the file is closed, so that a kill loses neither."""
    if file.status == "COMPLETE" and not file.corrects_file_id:
        _new_columns(engine, file)
    if engine.home.alerts.has_recipients:
        if file.status == "COMPLETE":
            _records_failed(engine, file)
        elif file.error_code not in (Code.CANCELLED, Code.DECLINED):
            kind, what = ("file_refused", "refused")
            if file.error_code == Code.ROLLED_BACK:
                kind, what = ("file_rolled_back", "rolled back")
            why = {"code": file.error_code, "message": file.error_message, "hint": file.error_hint}
            _alert(engine, file, "ended", kind, f"was {what}: {file.error_code}", why)
    if settings.receipt_path:
        check_receipt_path(engine, settings, file.origin)
        receipts.add(engine.connection, engine.home, file, settings.receipt_path)


def file_held(engine: Engine, file: File, hold_id: int) -> None:
    """Call it in the transaction that holds the file."""
    if engine.home.alerts.has_recipients:
        why = {"code": file.error_code, "message": file.error_message, "hint": file.error_hint}
        _alert(engine, file, f"held {hold_id}", "file_held", "is held, and waits for a decision", why)


def batch_ending(
    engine: Engine,
    request_type: str,
    parameters: dict[str, Any],
    its_files: Collection[File],
    errors: Sequence[FtranError],
) -> None:
    """Alert on what the batch met. Call it while the batch's row is still RUNNING."""
    if not engine.home.alerts.has_recipients:
        return
    connection = engine.connection
    if parameters.get("command") == "process":
        found = connection.execute(_SQL["files_to_review"], {"request_type": printable(request_type)})
        for (file_id,) in found.fetchall():
            _records_failed(engine, files.get(connection, file_id))
    names = ("feed_name", "file_path", "command")
    place = next((parameters[name] for name in names if name in parameters), "correct")
    scope = printable(
        f"{request_type} ({place}{'/' + name if (name := parameters.get('file_name')) else ''})"
    )
    faults = [error for error in errors if error.code not in _NO_FAULTS and not error.code.is_hold]
    if not faults:
        connection.execute(_SQL["faults_passed"], {"scope": scope})
    for error in faults:
        stopped = (f for f in its_files if f.status == "PENDING" and f.error_code == error.code)
        _fault(engine, scope, error, next(stopped, None))


def _fault(engine: Engine, scope: str, error: FtranError, stopped: File | None) -> None:
    connection, code = engine.connection, error.code.value
    since, seconds = connection.execute(_SQL["fault_seen"], {"scope": scope, "code": code}).fetchall()[0]
    # An interruption mends itself at the next run, and needs a person only if it goes on.
    if error.code is Code.INTERRUPTED and seconds < engine.home.alerts.outage_seconds:
        return
    why = {
        "code": code,
        "message": error.message,
        "hint": error.hint,
        "since": since.isoformat("T", "seconds"),
    }
    if stopped:
        _alert(engine, stopped, f"stopped {code}", "file_stopped", f"has stopped: {code}", why)
    else:
        key = f"fault {scope} {code} {since.timestamp()}"
        raise_alert(connection, engine.home, key, "batch_failed", f"{scope} is failing: {code}", why)


def _records_failed(engine: Engine, file: File) -> None:
    if not file.failed:
        return
    statuses = details.FAILED if engine.home.alerts.failed_records else ("RETRYLIMITEXCEED",)
    parameters = {"file_id": file.file_id, "statuses": list(statuses)}
    count, out_of_retries, mark = engine.connection.execute(_SQL["failed_records"], parameters).fetchall()[0]
    if count:
        what = f"has {counted(file.failed, 'failed record')} of {file.total:,}"
        hint = f"`ftran records {file.file_id}` shows why, and `ftran rejects` writes them out to fix."
        more = {"out_of_retries": out_of_retries, "hint": hint}
        _alert(engine, file, f"records {count} {mark}", "records_failed", what, more)


def _new_columns(engine: Engine, file: File) -> None:
    """Tell of columns that no field reads and no earlier file had. One may be an optional one, renamed."""
    layout = Layout.stored(file.layout)
    read = {place.cell for place in layout.places.values()}
    unread = {index + 1: name for index, name in enumerate(layout.columns) if name and index not in read}
    for child in files.request_type(engine.connection, file).children if unread else ():
        of_child = {0, *(column_of(locator, layout.columns) for locator in child.line.locators)}
        unread = {number: name for number, name in unread.items() if number - 1 not in of_child}
    if not unread:
        return
    which = {"request_type": file.request_type, "file_id": file.file_id, "names": list(unread.values())}
    earlier = engine.connection.execute(_SQL["earlier_columns"], which).fetchall()
    seen = {simplified(name) for (names,) in earlier for name in names}
    # A row of names is content too.
    new = [
        f"column {number}" if file.confidential else f"column {number} ({printable(name[:_MAX_NAME])})"
        for number, name in unread.items()
        if earlier and simplified(name) not in seen
    ]
    if new:
        what = f"has {counted(len(new), 'new column')} that no field reads"
        hint = "Add a field, or add the name to a field's `source`. Until then it is kept with the record."
        log.warning("%s %s: %s. %s", file, what, ", ".join(new), hint)
        if engine.home.alerts.has_recipients:
            _alert(engine, file, "columns", "new_column", what, {"columns": new, "hint": hint})


def _alert(engine: Engine, file: File, key: str, kind: str, what: str, more: dict[str, Any]) -> None:
    connection, file_id = engine.connection, file.file_id
    names = ("file_id", "file_name", "request_type", "status", "total")
    named, line = (file.as_job, "row") if file.uploaded else (str(file), "line")
    causes = [
        f"{one.count:,} from {line} {one.first_line}: {labelled_cause(one.field, one.message)}"
        for one in error_groups.commonest(connection, file_id)
    ]
    facts = {name: getattr(file, name) for name in names} | file.counts
    facts |= {"feed": file.feed_name or file.feed, **more, "causes": causes}
    raise_alert(
        connection, engine.home, f"file {file_id} {key}", kind, f"{named} {what}", facts, file_id=file_id
    )
