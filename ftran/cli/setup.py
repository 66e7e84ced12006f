"""The commands that get a user started: init, check and demo."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ftran.cli.common import (
    HERE,
    HomeOption,
    coloured,
    error_lines,
    opened,
    reporting,
    reporting_any,
    say,
    table,
)
from ftran.errors import FtranError
from ftran.wording import printable

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[
        Path | None, typer.Argument(help="The folder to set up. The default is the home.", show_default=False)
    ] = None,
    sample: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="SAMPLE",
            exists=True,
            dir_okay=False,
            help="Draft a request type, table and test case from this unencrypted file: delimited, JSON, "
            "XML, xlsx or a bank format.",
        ),
    ] = None,
    request_type: Annotated[
        str | None,
        typer.Option(
            metavar="CODE",
            help="The draft's code. The default is the sample's name, without dates and counters.",
        ),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(help="The sample's encoding, such as cp1252, if it is not UTF-8.")
    ] = None,
    pack: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Add a pack of request types with its tables: bbu or payouts."),
    ] = None,
    sample_data: Annotated[
        bool, typer.Option("--sample-data", help="Also fill the pack's tables with sample rows.")
    ] = False,
    upgrade: Annotated[
        bool,
        typer.Option(
            "--upgrade",
            help="After an upgrade, replace the home's unedited copies of shipped request types and packs, "
            "and list the edited ones that have changed.",
        ),
    ] = False,
    home: HomeOption = HERE,
) -> None:
    """Create a home, or draft a request type from a sample file.

    It adds what is missing, and never overwrites a file that you wrote or edited.
    """
    from ftran.config.new_home import make_home, shipped_pack

    if sample is None and (request_type or encoding):
        raise typer.BadParameter("--request-type and --encoding need --from SAMPLE.")
    if sample and not sample.is_file():
        raise typer.BadParameter("The sample is read several times, so it must be a file, not a pipe.")
    if sample_data and not pack:
        raise typer.BadParameter("--sample-data needs --pack NAME.")
    if upgrade and (sample or pack):
        raise typer.BadParameter("--upgrade goes with neither --from nor --pack.")
    folder = (folder or home).resolve()
    if upgrade:
        return _upgrade(folder)
    with reporting():
        shipped = shipped_pack(pack) if pack else None
        made = make_home(folder)
    if made:
        say(f"Made in {folder}: {', '.join(made)}")
    if shipped:
        _add_pack(folder, shipped, sample_data=sample_data)
    if sample:
        _draft(folder, sample, request_type, encoding or "utf-8")
    if sample or shipped:
        return
    if not made:
        say(f"The home {folder} has everything already.")
    say("Next: ftran init --from SAMPLE drafts a request type from a file of yours.")


def _upgrade(folder: Path) -> None:
    from ftran.config import home_upgrade
    from ftran.engine.check import set_up_pack
    from ftran.store import migrations

    with opened(folder) as engine:
        # Or the new files would be in place, and their SQL could not run.
        if home_upgrade.packs_of(folder):
            migrations.require_current(engine.connection)
        done = home_upgrade.upgrade(folder)
    say(*(f"Updated {name}." for name in done.updated))
    with opened(folder) as engine:  # Anew, since ftran.toml may have changed.
        for pack in home_upgrade.packs_of(folder):
            say(*set_up_pack(engine, pack.name, sample_data=False))
    say(*done.to_merge or ["The home's copies of shipped files are current."])
    if any(name.startswith("history/") for name in done.updated):
        say("Next, if you have loaded an old system's history: ftran migrate-history")


def _add_pack(folder: Path, shipped: Path, *, sample_data: bool) -> None:
    from ftran.config.new_home import Pack, copy_pack
    from ftran.engine.check import set_up_pack

    with reporting():
        if added := copy_pack(folder, shipped):
            say(f"Added the pack {shipped.name} to: {', '.join(added)}")
    with opened(folder) as engine:
        say(*set_up_pack(engine, shipped.name, sample_data=sample_data))
    for code in Pack.read(shipped).request_types[:1]:
        say(f"Next: ftran template {code} -o {code}.xlsx")


def _draft(folder: Path, sample: Path, code: str | None, encoding: str) -> None:
    from ftran.config.home import Home
    from ftran.drafting.draft import MAX_CASE_BYTES, draft, next_commands

    with reporting_any():
        home = Home.load(folder)
        made = draft(home, sample, code, encoding)
    found = made.survey
    rows = [
        (field.name, field.choice.type, "primary key" if field.name == found.key else field.choice.reason)
        for field in found.fields
    ]
    rows += [
        (f"{child.name}.{field.name}", field.choice.type, field.choice.reason)
        for child in found.children
        for field in child.fields
    ]
    name_home = home.path != Path(os.environ.get("FTRAN_HOME") or ".").resolve()
    about_case = f"No test case was drafted: there is one, or the sample is over {MAX_CASE_BYTES >> 20} MB."
    if made.case:
        about_case = (
            f"Its first test is {made.case.name}, and `ftran test --update` adds the rows to expect.\n"
            "That folder has a copy of the sample: replace any real data before you commit it."
        )
    say(
        f"Drafted request_types/{made.code}.toml and {made.code}.sql "
        f"({found.file['format']}, records: {found.records:,}).",
        "",
        *(f"  {line}" for line in table(("Field", "Type", "Note"), rows)),
        "",
        *(f"CHECK: {printable(note)}" for note in found.notes),
        about_case,
        "Read both files, then create the table, drop the sample, check and run:",
        "",
        *(f"  {printable(command)}" for command in next_commands(made, home, name_home=name_home)),
    )


@app.command()
def check(
    request_type: Annotated[
        str | None, typer.Option(help="Check only this request type, its feeds and their locations.")
    ] = None,
    offline: Annotated[
        bool,
        typer.Option("--offline", help="Check only the home's own files, with no database, servers or keys."),
    ] = False,
    home: HomeOption = HERE,
) -> None:
    """Check the configuration, locations, keys, database, tables and SQL.

    It changes no data, and exits 1 if it finds a problem.
    """
    from ftran.engine import check

    problems = 0
    with opened(home) as engine:
        for finding in check.check(engine, request_type, offline=offline):
            if isinstance(error := finding.outcome, FtranError):
                problems += 1
                lines = error_lines(error.code, error.text, error.hint)
                say(f"{coloured('FAIL')} {finding.subject}", *(f"       {line}" for line in lines))
            else:
                say(f"{coloured('ok  ')} {finding.subject}: {printable(finding.outcome)}")
    fine = "The files are in order. Tables, SQL, servers and keys were not tried."
    say(f"{problems} to fix." if problems else fine if offline else "Everything is in order.")
    raise typer.Exit(bool(problems))


@app.command()
def demo(
    portal: Annotated[
        bool, typer.Option("--portal", help="Serve the portal with sample data instead, until Ctrl-C.")
    ] = False,
) -> None:
    """Run sample files through a temporary SFTP server and database.

    It needs no home, and cleans up afterwards.
    """

    if portal:
        from ftran.demo.portal_tour import tour
    else:
        from ftran.demo.tour import tour

    with reporting_any():
        tour(say)
