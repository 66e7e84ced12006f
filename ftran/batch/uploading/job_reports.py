"""Tells each uploader who left an address how their job ended."""

from ftran.batch.engine import Engine
from ftran.outbox import events
from ftran.outbox.events import Route
from ftran.secrecy.causes import SENDER, quoting_for
from ftran.store import error_groups, files, queries
from ftran.store.files import File
from ftran.wording import listed

_SQL = queries.load(__package__, "uploads.sql")


def add_due(engine: Engine) -> None:
    """One event for each job and address. It names nothing of other uploaders' files but their counts."""
    connection = engine.connection
    with connection.transaction():
        for job_id, address, own_ids in connection.execute(_SQL["take_unreported"]).fetchall():
            job = files.of_job(connection, job_id)
            own = [file for file in job if file.file_id in own_ids]
            lines = [line for file in own for line in (*_about(engine, file), "")]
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


def _about(engine: Engine, file: File) -> list[str]:
    lines = [f"{file}{f', ticket {file.ticket}' if file.ticket else ''}"]
    if file.status != "COMPLETE":
        lines += [f"  {file.error_code}: {file.error_message}", f"  {file.error_hint}"]
    if file.layout is not None:
        lines.append(f"  {_counts([file])}")
    quoting = quoting_for(SENDER, engine.connection, engine.home, file)
    causes = error_groups.commonest(engine.connection, file.file_id, quoting=quoting.service_words)
    return lines + [f"  Row {cause.summary}" for cause in causes]
