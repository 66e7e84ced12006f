"""The commands that show files and records, and change what becomes of them."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ftran.cli.common import HERE, FileId, FirstDay, HomeOption, JsonOption, LastDay, opened, say, table, when
from ftran.statuses import FileStatus, RecordStatus
from ftran.wording import counted, printable

app = typer.Typer()

_SHOWN_BY_DEFAULT = 50
_Limit = Annotated[
    int | None,
    typer.Option(
        min=0, help=f"How many to list, or 0 for all. The default is {_SHOWN_BY_DEFAULT}, or all with --json."
    ),
]


def _most(limit: int | None, *, as_json: bool) -> int | None:
    return (None if as_json else _SHOWN_BY_DEFAULT) if limit is None else limit or None


@app.command()
def files(
    name: Annotated[
        str | None,
        typer.Option("--file-name", help="Only this name, in any letter case, with % for any text."),
    ] = None,
    request_type: Annotated[str | None, typer.Option(help="Only this request type's files.")] = None,
    status: Annotated[
        FileStatus | None, typer.Option(case_sensitive=False, help="Only files with this status.")
    ] = None,
    first: FirstDay = None,
    last: LastDay = None,
    only_exports: Annotated[
        bool, typer.Option("--exports", help="List only exported files, which --json otherwise leaves out.")
    ] = False,
    limit: _Limit = None,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """List received and exported files, newest first."""
    from ftran.cli.exports import file_table
    from ftran.cli.summary import file_json
    from ftran.features.exports import exported
    from ftran.features.history import events
    from ftran.store import files

    most = _most(limit, as_json=as_json)
    since, before = events.days(first and first.date(), last and last.date())
    with opened(home) as engine:
        found = files.search(
            engine.connection,
            name=name,
            request_type=request_type,
            status=status,
            since=since,
            before=before,
            limit=most,
        )
        sent = (
            []
            if status
            else exported.search(
                engine.connection,
                name=name,
                request_type=request_type,
                since=since,
                before=before,
                limit=most,
            )
        )
    if only_exports:
        return say(*([json.dumps(file.as_json()) for file in sent] if as_json else file_table(sent)))
    if as_json:
        for file in found:
            more = (
                "request_type",
                "error_message",
                "kind",
                "corrects_file_id",
                "archived_to",
                "error_log",
                "actor",
            )
            facts = file_json(file) | {key: getattr(file, key) for key in more}
            say(json.dumps(facts | {"accepted_at": file.accepted_at.isoformat()}))
        return
    heads = ("Id", "Accepted", "Type", "Name", "Status", "Total", "Processed", "Failed", "Skipped", "Pending")
    rows = [
        (
            f.file_id,
            when(f.accepted_at),
            f.request_type,
            f.file_name,
            f.status,
            f.total,
            *f.counts.values(),
            f.error_code,
        )
        for f in found
    ]
    say(*table((*heads, "Code"), rows) if rows else ["No files."] * (not sent))
    say(*([*[""] * bool(rows), *file_table(sent)] if sent else []))
    if most in (len(rows), len(sent)):
        say(f"These are the newest {most}. --limit 0 lists all.")


@app.command()
def records(
    file_id: FileId,
    status: Annotated[
        RecordStatus | None, typer.Option(case_sensitive=False, help="Only records with this status.")
    ] = None,
    limit: _Limit = None,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """List a file's records, with their statuses and errors.

    With --json, each line also has the typed `fields`, including sensitive ones.
    """
    from contextlib import closing

    from ftran.cli.summary import file_lines
    from ftran.features.retention.purge import require_records
    from ftran.reports import listing
    from ftran.store import details, files

    most, shown = _most(limit, as_json=as_json), 0
    with opened(home) as engine:
        file = files.get(engine.connection, file_id)
        require_records(file)
        if not as_json:
            say(*file_lines(file, engine, brief=True))
        with closing(
            listing.records(engine.connection, file, [status] if status else details.STATUSES)
        ) as frames:
            for frame in frames:
                frame = frame.head(most - shown) if most else frame
                if as_json:
                    sys.stdout.buffer.write(listing.as_json_lines(frame).encode())
                else:
                    lines = table(("Record", "Line", "Status", "Cause, or values"), listing.as_rows(frame))
                    say(*lines[bool(shown) :])
                shown += frame.height
                if shown == most:
                    break
    if shown == most and not as_json:
        say(f"These are the first {most}. --limit 0 lists all, and --json gives their values too.")


@app.command()
def mark(
    file_id: FileId,
    before: Annotated[
        RecordStatus, typer.Option("--from", case_sensitive=False, help="The records' current status.")
    ],
    after: Annotated[
        Literal["RETRY", "IGNORE"], typer.Option("--to", case_sensitive=False, help="Their new status.")
    ],
    record: Annotated[
        list[int] | None, typer.Option(min=1, max=2**31 - 1, help="Only the record with this number.")
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Retry even if that could apply a record twice, overwrite a later one, split an atomic "
            "file or bypass a guard.",
        ),
    ] = False,
    reason: Annotated[str | None, typer.Option(help="Your reason, which `ftran marks` shows.")] = None,
    home: HomeOption = HERE,
) -> None:
    """Mark a file's records to be retried or ignored.

    Failed and ignored records can become RETRY, which `ftran process` applies with the same values. Failed
    and waiting records can become IGNORE.
    """
    from ftran.engine import operations
    from ftran.store import files

    with opened(home) as engine:
        changed = operations.mark(engine, file_id, before, after, record, force=force, reason=reason)
        file = files.get(engine.connection, file_id)
    say(f"{printable(file)}: {counted(changed, 'record')} went from {before} to {after}.")
    if changed and after == "RETRY":
        say(f"Apply them: ftran process --request-type {file.request_type}")


@app.command()
def cancel(file_id: FileId, home: HomeOption = HERE) -> None:
    """Abandon a PENDING file, so that its feed can continue.

    Its waiting records become IGNORE, and what was applied stays.
    """
    from ftran.cli.summary import file_lines
    from ftran.engine import notices, operations

    with opened(home) as engine:
        say(*file_lines(operations.cancel(engine, file_id), engine))
        notices.deliver_before_exit(engine)


@app.command()
def rejects(
    file_id: FileId,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            help="A file or folder. In a folder it is named NAME.errors-FILE_ID, which marks it as a "
            "correction however it comes back.",
        ),
    ] = HERE,
    home: HomeOption = HERE,
) -> None:
    """Write a file's failed or cancelled records in its own format, to be fixed.

    The output is not encrypted. Its counts and totals are recalculated, so update them if you change an
    amount.
    """
    from ftran.engine import operations

    with opened(home) as engine:
        path, count = operations.save_rejects(engine, file_id, output)
    flag = " --rejects" if path == output else ""
    say(
        f"Wrote {counted(count, 'record')} to {printable(path)}.",
        f"Fix them, then: ftran correct {file_id} {printable(shlex.quote(str(path)))}{flag}",
    )
