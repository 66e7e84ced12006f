"""Files that people hand in. They wait in a line for each request type, and may be merged into one job."""

import re
from functools import partial
from typing import BinaryIO

from ftran.advice import for_sender
from ftran.config.settings import require_address
from ftran.engine.accept import Origin, accept
from ftran.engine.batch import Batch, as_batch
from ftran.engine.context import Engine, Options
from ftran.engine.error_mapping import explaining
from ftran.engine.state import Step, take_step
from ftran.engine.type_check import checked
from ftran.engine.type_lock import type_lock
from ftran.errors import Code, FtranError
from ftran.features.approvals import holds
from ftran.features.corrections.origin import Correction
from ftran.features.recovery.manifests import keeping_manifests
from ftran.intake.arrival import Arrival, settings_for_upload
from ftran.outbox import events
from ftran.outbox.events import Route
from ftran.reports import reasons
from ftran.secrecy.causes import quoting_for_uploader
from ftran.store import batches, files, locks, queries
from ftran.store.files import UPLOADS_FEED, File
from ftran.wording import listed, storable

_SQL = queries.load(__package__, "uploads.sql")

_RETRY_SECONDS = 60
"""How long a stopped upload rests before it is tried again."""

_MAX_NAME_LENGTH = 255
_MAX_TICKET_LENGTH = 100
_MAX_ADDRESS_LENGTH = 254
_REASONS_IN_A_REPORT = 5
_NO_OPTIONS = Options()


def upload(
    engine: Engine,
    stream: BinaryIO,
    name: str,
    request_type: str,
    ticket: str | None = None,
    *,
    email: str | None = None,
    options: Options = _NO_OPTIONS,
    said: Correction | None = None,
) -> File:
    """Check the file and commit it, as the engine's actor. It returns PENDING, or ERROR or REJECT.

    Raises, and keeps nothing, for a wrong name, ticket or address, and where the fault is not the file's.
    """
    with explaining():
        values = files.get(engine.connection, said.file_id).feed_values if said else {}
        wanted = checked(engine.home.request_type(request_type), values)
        name = file_name(name)
        settings = engine.home.settings(wanted)
        origin = Origin(
            feed=UPLOADS_FEED,
            feed_values=values,
            encrypted=settings.encryption,
            uploaded=True,
            ticket=_line(ticket or "", "ticket", _MAX_TICKET_LENGTH) or None,
            email=_address(engine, email) if email else None,
            merge_seconds=wanted.file.merge_seconds,
        )
        arrival = Arrival.of_stream(name, stream)
        settings = settings_for_upload(settings, wanted, name)
        with keeping_manifests(engine, wanted.code):
            return accept(engine, arrival, wanted, settings, origin, options, said)


def advance_waiting(
    engine: Engine, request_type: str | None = None, options: Options = _NO_OPTIONS, *, at_once: bool = False
) -> list[Batch]:
    """Run the uploads that are due, in order, and put their reports into the outbox.

    Returns a batch for each type that had any. With `at_once`, a stopped upload gets no rest.
    """
    done = []
    with explaining():
        for code in [request_type] if request_type else files.waiting_types(engine.connection, UPLOADS_FEED):
            # With nothing due, it does not wait for the type lock, and leaves no batch.
            if not _is_due(engine, code, at_once=at_once):
                continue
            with type_lock(engine.connection, code):
                if _is_due(engine, code, at_once=at_once):
                    parameters = vars(options) | {"command": "upload"}
                    done.append(as_batch(engine, code, parameters, partial(_run, engine, code, options)))
        add_due_reports(engine)
    return done


def _run(engine: Engine, code: str, options: Options, batch: Batch) -> None:
    batches.enter_feed(engine.connection, int(batch.batch_id or 0), code, UPLOADS_FEED)
    while file := _next(engine, code):
        batch.advance(engine, file, options)
        add_due_reports(engine)


def _next(engine: Engine, code: str) -> File | None:
    connection = engine.connection
    with connection.transaction():
        locks.lock_for_transaction(connection, f"merge {code}")
        while job := files.where(connection, _SQL["closed_window"], request_type=code):
            for file in job:
                take_step(connection, file, Step.MERGE, merged_into=job[0].file_id)
    first = files.first_unfinished(connection, code, UPLOADS_FEED)
    return None if first is None or first.waits_for_merge else first


def _is_due(engine: Engine, code: str, *, at_once: bool) -> bool:
    file = _next(engine, code)
    if (
        file
        and not at_once
        and file.status in ("PENDING", "HELD")
        and holds.held_file(engine.connection, code, UPLOADS_FEED)
    ):
        return False
    if file is None or at_once or file.status != "PENDING" or not file.error_code:
        return file is not None
    rest = {"batch_id": file.batch_id, "seconds": _RETRY_SECONDS}
    return not engine.connection.execute(_SQL["has_just_stopped"], rest).rowcount


def file_name(sent: str) -> str:
    """Some browsers send the whole path."""
    return _line(re.split(r"[/\\]", sent)[-1], "file's name", _MAX_NAME_LENGTH)


def _line(text: str, what: str, limit: int) -> str:
    kept = storable(text.strip())
    if len(kept) > limit or re.search(r"[\x00-\x1f\x7f]", text.strip()):
        raise FtranError(
            Code.INVALID_UPLOAD, f"The {what} cannot be kept.", f"Give one line of up to {limit} characters."
        )
    return kept


def _address(engine: Engine, email: str) -> str:
    if engine.home.mail is None:
        raise FtranError(
            Code.INVALID_CONFIG,
            "ftran.toml has no [mail], so no report can be sent.",
            "Add it, with host and sender, or upload without an address.",
        )
    return require_address(_line(email, "email address", _MAX_ADDRESS_LENGTH), Code.INVALID_UPLOAD)


def add_due_reports(engine: Engine) -> None:
    """Tell each uploader who left an address how their job ended: one event for each job and address.

    It names nothing of other uploaders' files but their counts.
    """
    connection = engine.connection
    with connection.transaction():
        for job_id, address, own_ids in connection.execute(_SQL["take_unreported"]).fetchall():
            job = files.of_job(connection, job_id)
            own = [
                one
                for file in job
                if file.file_id in own_ids
                for one in (file, *files.members(connection, file))
            ]
            lines = [line for file in own for line in (*_report_lines(engine, file), "")]
            if len(job) > 1:
                lines.append(f"Job {job_id} merged {len(job)} uploads. In all: {_counts(job)}.")
            is_refused = all(file.layout is None for file in own)
            subject = f"{own[0].request_type}, job {job_id}: {'refused' if is_refused else _counts(own)}"
            facts = {"lines": lines, "file_ids": own_ids}
            key = f"file {own_ids[0]} report"
            events.add(connection, key, "job_report", subject, facts, [Route("report", address)], own_ids[0])


def _counts(counted: list[File]) -> str:
    names = {"processed": "applied", "failed": "failed", "skipped": "skipped", "pending": "waiting"}
    sums = {word: sum(getattr(file, name) for file in counted) for name, word in names.items()}
    return listed(sums) or "no rows"


def _report_lines(engine: Engine, file: File) -> list[str]:
    lines = [f"{file.as_job}{f', ticket {file.ticket}' if file.ticket else ''}"]
    if file.status != "COMPLETE":
        advice = for_sender(file.error_code, file.error_message, file.error_hint, file.error_particulars)
        lines += [f"  {advice.message}", f"  {advice.remedy}"]
    if file.layout is not None and not file.member_count:
        lines.append(f"  {_counts([file])}")
    quoting = quoting_for_uploader(engine.connection, engine.home, file)
    for one in reasons.commonest(engine.connection, file, quoting, _REASONS_IN_A_REPORT):
        lines.append(
            f"  Row {one.first_line}{f' and {one.count - 1:,} more' * (one.count > 1)}: {one.sentence}"
        )
    return lines
