"""The commands that apply records: run, process and correct."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from ftran.cli.applying import Start, applying
from ftran.cli.options import (
    AllowDuplicate,
    FeedName,
    FileId,
    FileName,
    FilePath,
    IfNoFile,
    RequiredTypeCode,
    TypeCode,
    WhenNoFile,
)

if TYPE_CHECKING:
    from ftran.batch.engine import Engine, Options
    from ftran.batch.result import Batch
    from ftran.batch.run import Source

app = typer.Typer()


@app.command()
@applying
def run(
    request_type: TypeCode = None,
    file_path: FilePath = None,
    file_name: FileName = None,
    feed: FeedName = None,
    file_chunks: Annotated[
        bool, typer.Option("--file-chunks", help="Equal units, as many for each thread.")
    ] = False,
    allow_duplicate: AllowDuplicate = False,
    if_no_file: WhenNoFile = IfNoFile.ERROR,
) -> Start:
    """Take a folder's files and apply their records. To restart, run the same command."""
    require_one_source(request_type, file_path, feed)

    def start(engine: "Engine", options: "Options") -> "Batch":
        from ftran.batch import run as runs

        options = replace(options, file_chunks=file_chunks, allow_duplicate=allow_duplicate)
        return runs.run(
            engine, source_of(engine, request_type, file_path, file_name, feed, if_no_file), options
        )

    return start


@app.command()
@applying
def process(request_type: RequiredTypeCode) -> Start:
    """Apply the PENDING and RETRY records of files already taken."""
    from ftran.batch import operations

    return lambda engine, options: operations.process(engine, request_type, options)


@app.command()
@applying
def correct(
    file_id: FileId,
    path: Annotated[
        str, typer.Argument(help="A local file, or a dropped one such as @SHARED_DIR/in/PAY.csv.")
    ],
    rejects: Annotated[
        bool, typer.Option("--rejects", help="It has only records that were not applied.")
    ] = False,
    whole: Annotated[bool, typer.Option("--whole", help="It is all of the file again.")] = False,
    record: Annotated[
        list[int] | None,
        typer.Option(
            min=1, max=2**31 - 1, help="The record that a row replaces. Repeat it, in the rows' order."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Apply it even over what later records have set.")
    ] = False,
) -> Start:
    """Apply a fixed rejects file, or the whole file sent again. Nothing is applied twice."""
    if rejects and whole:
        raise typer.BadParameter("give --rejects or --whole, not both.")
    from ftran.batch import correct as corrections
    from ftran.batch.corrections.origin import Correction

    said = Correction(
        file_id, "rejects" if rejects else "whole" if whole else "correction", tuple(record or ()), force
    )
    return lambda engine, options: corrections.correct(engine, said, path, options)


def require_one_source(request_type: str | None, file_path: str | None, feed: str | None) -> None:
    if [request_type is None, file_path is None] != [bool(feed)] * 2:
        raise typer.BadParameter("give --request-type and --file-path, or else --feed.")


def source_of(
    engine: "Engine", code: str | None, path: str | None, name: str | None, feed: str | None, empty: IfNoFile
) -> "Source":
    from ftran.batch.run import Source

    source = Source.of_feed(engine.home, feed) if feed else Source(str(code), path or "")
    name = source.file_name if name is None else name
    return replace(source, file_name=name, may_be_empty=empty is IfNoFile.OK)
