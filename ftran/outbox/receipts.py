"""A receipt for a file's sender. Its content is fixed when the file ends, and the outbox writes it."""

import io
import json
from typing import Any

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.intake.locations.folder import Locations
from ftran.outbox import events
from ftran.outbox.deliveries import Delivery
from ftran.outbox.events import Route
from ftran.reports.listing import name_after
from ftran.secrecy.causes import SENDER, Cause, Quoting, of_records, quoting_for
from ftran.store import files, seals
from ftran.store.database import Connection
from ftran.store.files import File

MAX_RECORDS = 1000

_CONTROLS = "SELECT header, footer, ended_at FROM ftran.file_request WHERE file_id = %s"
_FAILED = """
SELECT record_no, line, errors::text FROM ftran.file_request_detail
 WHERE file_id = %s AND status <> 'PROCESSED' AND status IN ('ERROR', 'RETRYLIMITEXCEED')
   AND strpos(errors::text, '"code":"ROLLED_BACK"') = 0
 ORDER BY record_no LIMIT %s"""


def require_own_folder(locations: Locations, home: Home, path: str, drop_folder: str | None) -> None:
    """Raise if files are taken from `path`. It connects to no server."""
    place = locations.place(path)
    for taken_from in filter(None, (drop_folder, *(feed.path for feed in home.feeds.values()))):
        try:
            is_same = locations.place(taken_from) == place
        except FtranError:
            continue  # Another feed's mistake is for its own run to report.
        if is_same:
            raise FtranError(
                Code.INVALID_CONFIG,
                f"Receipts in {path} would be taken for dropped files.",
                "Set receipt_path to a folder of their own.",
            )


def add(connection: Connection, home: Home, file: File, path: str) -> None:
    # A channel for each location, so that one sender's server holds up no other's receipts.
    route = Route(f"receipt:{path.partition('/')[0] if path.startswith('@') else ''}", path)
    key, subject = f"file {file.file_id} receipt", f"Receipt for {file}"
    content = _content(connection, file, quoting_for(SENDER, connection, home, file))
    events.add(connection, key, "receipt", subject, content, [route], file.file_id)


def write(home: Home, connection: Connection, delivery: Delivery) -> None:
    name = name_after(delivery.facts["file_name"], f"{delivery.file_id}.receipt.json")
    facts = delivery.facts | {"sha256": seals.opened_text(connection, delivery.facts.get("sha256"))}
    content = json.dumps(facts, indent=2).encode() + b"\n"
    with Locations(home) as locations:
        folder = locations.folder(delivery.recipient)
        folder.make()
        folder.put(name, io.BytesIO(content))


def _content(connection: Connection, file: File, quoting: Quoting) -> dict[str, Any]:
    header, footer, ended_at = connection.execute(_CONTROLS, [file.file_id]).fetchall()[0]
    failed = connection.execute(_FAILED, [file.file_id, MAX_RECORDS + 1]).fetchall() if file.failed else []
    shown = of_records([errors for *_, errors in failed[:MAX_RECORDS]], quoting)
    members = [
        {"file_id": one.file_id, "file_name": one.file_name, "status": one.status}
        | {"counts": {"total": one.total, **one.counts}}
        for one in files.members(connection, file)
    ]
    names = ("file_id", "file_name", "request_type", "sha256", "status", "error_code", "error_message")
    return {
        **{name: getattr(file, name) for name in names},
        "ended_at": ended_at.isoformat(),
        "counts": {"total": file.total, **file.counts},
        "sequence": file.sequence if quoting.values else None,
        "totals": _totals(connection, file, header, footer) if quoting.values else None,
        "errors": [
            {"record_no": record_no, "line": line, **_cause(cause)}
            for (record_no, line, _), causes in zip(failed[:MAX_RECORDS], shown, strict=True)
            for cause in causes
        ],
        "more_errors": len(failed) > MAX_RECORDS,
        **({"members": members} if members else {}),
    }


def _totals(
    connection: Connection, file: File, header: dict[str, str] | None, footer: dict[str, str] | None
) -> dict[str, str | None]:
    """As the sender wrote them. A file has them only once its records were found to add up to them."""
    request_type = files.request_type(connection, file)
    return {
        name: stated.get(name)
        for control, stated in ((request_type.header, header), (request_type.footer, footer))
        if control and stated
        for name in control.totals
    }


def _cause(cause: Cause) -> dict[str, str | None]:
    message = ": ".join(filter(None, (cause["message"], cause["detail"])))
    return {"field": cause["field"], "code": cause["code"], "message": message, "value": cause["value"]}
