"""The commands for files that people hand in: template, upload, uploads and download."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from ftran.cli.batches import leave, report
from ftran.cli.common import (
    HERE,
    TYPE_HELP,
    AcceptConfig,
    AllowDuplicate,
    FailOnRecordErrors,
    FileId,
    HomeOption,
    JsonOption,
    MaxErrors,
    Output,
    RequiredTypeCode,
    Threads,
    opened,
    say,
)
from ftran.wording import printable

app = typer.Typer()


@app.command()
def template(
    request_type: Annotated[str, typer.Argument(help=TYPE_HELP)], output: Output, home: HomeOption = HERE
) -> None:
    """Write a request type's empty Excel template.

    The type must take xlsx, have fields and column names, and have no header, footer or `record_tag`.
    """
    from ftran.engine.type_check import checked_for_all_feeds
    from ftran.reports import template
    from ftran.reports.rejects import saving

    with opened(home) as engine:
        wanted = engine.home.request_type(request_type)
        template.require_template(wanted)
        if wanted.file.format_of(output.name) != "xlsx" or output.suffix.lower() not in wanted.file.suffixes:
            raise typer.BadParameter(f"A template's name must end in {wanted.in_format('xlsx').file.suffix}.")
        with saving(output) as stream:
            template.write(stream, checked_for_all_feeds(engine.home, wanted))
    say(f"Wrote {output}.", f"Fill it in, then: ftran upload {output} --request-type {request_type}")


@app.command()
def upload(
    path: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The file to upload.")],
    request_type: RequiredTypeCode,
    ticket: Annotated[
        str | None, typer.Option(metavar="ID", help="A change ticket to record with the file.")
    ] = None,
    email: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Email a report to this address when the job ends. It needs [mail]."
        ),
    ] = None,
    allow_duplicate: AllowDuplicate = False,
    fail_on_record_errors: FailOnRecordErrors = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Upload a local file, and apply it after any earlier uploads.

    It exits as `run` does, or with 0 if the file waits to be merged. If it is interrupted, use `ftran
    uploads` rather than uploading again.
    """
    from ftran.cli import summary
    from ftran.engine import notices
    from ftran.engine.batch import Batch
    from ftran.engine.context import Options
    from ftran.features.uploads import uploads
    from ftran.store import files

    with opened(home) as engine, path.open("rb") as stream:
        # What a user's Python function prints must not end up in the JSON.
        with redirect_stdout(sys.stderr):
            options = Options(allow_duplicate=allow_duplicate)
            file = uploads.upload(
                engine, stream, path.name, request_type, ticket, email=email, options=options
            )
            ran = uploads.advance_waiting(engine, request_type, at_once=True)
        file = files.get(engine.connection, file.file_id)
        # Its result is that of this file, whatever became of the others in the batch.
        errors = [error for batch in ran for error in batch.errors] if file.status == "PENDING" else []
        result = Batch(file.batch_id, {file.file_id: file}, errors)
        report(result, [] if as_json else summary.file_lines(file, engine), as_json=as_json)
        notices.deliver_due(engine)
    if file.status == "PENDING":
        why = f"for other uploads, up to {file.merge_seconds} seconds" if file.waits_for_merge else "its turn"
        typer.echo(f"It is kept, and waits {why}. Do not upload it again: `ftran uploads` runs it.", err=True)
    leave(result.error_code, fail_on_record_errors and file.failed > 0)


@app.command()
def uploads(
    request_type: Annotated[str | None, typer.Option(help="Only this request type's uploads.")] = None,
    max_errors: MaxErrors = None,
    threads: Threads = None,
    accept_config: AcceptConfig = False,
    home: HomeOption = HERE,
) -> None:
    """Apply the uploads that are waiting, stopped or interrupted."""
    from ftran.cli import summary
    from ftran.engine import notices
    from ftran.engine.batch import worst
    from ftran.engine.context import Options
    from ftran.features.uploads import uploads
    from ftran.store import files

    with opened(home) as engine:
        if request_type:
            engine.home.request_type(request_type)
        files.list_request_types(engine.connection, engine.home)
        options = Options(threads, max_errors, accept_config=accept_config)
        ran = uploads.advance_waiting(engine, request_type, options, at_once=True)
        for batch in ran:
            report(batch, summary.batch_lines(batch, engine), as_json=False)
        if not ran:
            say("No upload is due.")
        notices.deliver_due(engine)
    leave(worst(batch.error_code for batch in ran if batch.error_code))


@app.command()
def download(
    file_id: FileId,
    output: Output,
    merged: Annotated[
        bool,
        typer.Option(
            "--merged", help="Save its merged job instead, as a workbook with a sheet for each file."
        ),
    ] = False,
    home: HomeOption = HERE,
) -> None:
    """Save the original of an uploaded file."""
    from ftran.features.uploads import originals
    from ftran.reports import workbooks
    from ftran.reports.rejects import require_unshared, saving
    from ftran.secrecy.causes import EVERYTHING
    from ftran.store import files

    with opened(home) as engine:
        file = files.get(engine.connection, file_id)
        for each in (
            files.of_job(engine.connection, file.merged_into) if merged and file.merged_into else [file]
        ):
            require_unshared(output, engine.connection, engine.home, each)
        with saving(output) as stream:
            if merged:
                workbooks.write_merged_workbook(stream, engine.connection, file, EVERYTHING)
            else:
                stream.writelines(originals.read(engine.connection, file))
    say(f"Wrote {f'job {file.merged_into}' if merged else printable(file)} to {output}.")
