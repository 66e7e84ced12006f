"""The command that sends files out, and how exported files are shown."""

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ftran.cli.common import HERE, MAX_ID, HomeOption, JsonOption, complain, opened, say, table, when
from ftran.errors import Code, FtranError
from ftran.wording import counted, printable

if TYPE_CHECKING:
    from ftran.engine.context import Engine
    from ftran.features.exports.exported import ExportFile
    from ftran.features.exports.standing import ExportStatus

app = typer.Typer()

_SHOWN_LINES = 20
_SHOWN_BYTES = 2**14


@app.command()
def export(
    name: Annotated[str, typer.Argument(help="An export in ftran.toml.", show_default=False)],
    preview: Annotated[
        bool,
        typer.Option("--preview", "--dry-run", help="Show the start of the file, and roll the query back."),
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", dir_okay=False, help="With --preview, write the whole file here, unencrypted."
        ),
    ] = None,
    file_id: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_ID, help="For an export with `after`, acknowledge only this file."),
    ] = None,
    skip: Annotated[
        bool, typer.Option("--skip", help="Give up on the acknowledgement of --file-id.")
    ] = False,
    next_sequence: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_ID // 2, help="Only set the sequence number of the next file."),
    ] = None,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Make an export's next file and deliver it.

    For an export with `after`, it makes the acknowledgements that are due. It exits 1 unless all of the
    export's files have been sent.
    """
    if preview + skip + bool(next_sequence) > 1 or (output and not preview) or (skip and not file_id):
        raise typer.BadParameter(
            "give --preview (with --output), --skip (with --file-id) or --next-sequence alone."
        )
    from ftran.features.exports import export

    with opened(home) as engine:
        settings = engine.home.export(name)
        if bool(file_id) != bool(settings.after) and (file_id or preview):
            raise typer.BadParameter(
                f"{name} {'has `after`, so it needs' if settings.after else 'takes no'} --file-id."
            )
        if preview:
            return _preview(engine, name, file_id, output, as_json=as_json)
        if next_sequence:
            export.renumber(engine, name, next_sequence)
            return say(f"The next file of {name} has the number {next_sequence}.")
        if skip and file_id:
            export.skip_answer(engine, name, file_id)
            return say(f"File {file_id} gets no {name}.")
        made, errors = export.export_now(engine, name, file_id)
        _deliver_alerts(engine)
    if as_json:
        code = errors[0].code if errors else None
        say(json.dumps({"export": name, "error_code": code, "files": [file.as_json() for file in made]}))
    else:
        say(*(printable(f"{file}: {counted(file.records, 'record')}, {file.state}.") for file in made))
        if not (made or errors):
            say(f"{name} has nothing to send.")
    for error in errors:
        complain(error)
    raise typer.Exit(errors[0].code.exit if errors else 0)


def _deliver_alerts(engine: "Engine") -> None:
    if engine.home.alerts.has_recipients:
        from ftran.engine import notices

        notices.deliver_due(engine)


def _preview(engine: "Engine", name: str, file_id: int | None, output: Path | None, *, as_json: bool) -> None:
    from ftran.features.exports import export
    from ftran.reports import rejects
    from ftran.store import files

    answered = files.get(engine.connection, file_id) if file_id else None
    if output and rejects.is_shared(output, engine.home):
        message = f"A preview is not encrypted, and {output.parent.resolve()} is a shared folder."
        raise FtranError(Code.INVALID_PATH, message, "Give a path outside the home's locations.")
    with export.preview(engine, name, answered) as (order, written):
        layout = order.definition.layout(order.file_name)
        if output:
            with rejects.saving(output) as stream:
                shutil.copyfileobj(written.plain, stream)
        elif not as_json and layout.file.format != "xlsx":
            text = written.plain.read(_SHOWN_BYTES).decode(layout.file.encoding, "replace")
            lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
            say(*map(printable, lines[:_SHOWN_LINES]))
            say(
                *["... --output FILE writes all of it."]
                * (len(lines) > _SHOWN_LINES or bool(written.plain.read(1)))
            )
    facts = {
        "export": name,
        "file_name": order.file_name,
        "sequence": order.sequence,
        "records": written.records,
    }
    if as_json:
        return say(json.dumps(facts))
    summary = (
        f"{order.file_name} would have {counted(written.records, 'record')}. Nothing was marked or sent."
    )
    say(printable(summary))


def file_table(found: list["ExportFile"]) -> list[str]:
    heads = ("Export", "Number", "Made", "Name", "State", "Records", "Answers file")
    return table(
        heads,
        [(f.export, f.sequence, when(f.made_at), f.file_name, f.state, f.records, f.file_id) for f in found],
    )


def status_lines(found: list["ExportStatus"]) -> list[str]:
    rows = [
        (
            one.name,
            one.state,
            (last := one.last_file) and f"{last.file_name} ({last.state}, {when(last.made_at)})",
            when(one.next_due, seconds=True),
            one.waiting_files,
        )
        for one in found
    ]
    lines = table(("Export", "State", "Last file", "Next run", "Files waiting"), rows) if rows else []
    for one in found:
        for problem in one.problems:
            lines += [
                printable(f"{one.name}: {problem.code}: {problem.message}"),
                printable(f"HINT: {problem.hint}"),
            ]
    return lines
