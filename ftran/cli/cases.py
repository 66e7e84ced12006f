"""`ftran test`, and its results for people and as JUnit XML."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ftran.cli.common import HERE, HomeOption, coloured, error_lines, log, reporting_any, say
from ftran.wording import counted, listed, printable

if TYPE_CHECKING:
    from ftran.features.cases.runner import CaseResult

app = typer.Typer()

_MOST_DIFFERENCES = 20


@app.command()
def test(
    folder: Annotated[
        Path | None,
        typer.Argument(
            exists=True,
            file_okay=False,
            show_default=False,
            help="Where to look for cases. The default is the home's request_types and tests folders.",
        ),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Save the actual results as the expected ones.")
    ] = False,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write a JUnit XML report.")
    ] = None,
    home: HomeOption = HERE,
) -> None:
    """Run your request types' test cases on a scratch database.

    It needs PostgreSQL's server programs, but no keys or servers, and `http` services post nothing. It exits
    1 if a case fails.
    """
    from ftran.features.cases import runner, scratch
    from ftran.features.cases.case import find_cases

    results = []
    with reporting_any(), _without_progress():
        loaded = scratch.load_home(home)
        with closing(runner.run_cases(loaded, find_cases(loaded, folder), update=update)) as coming:
            while True:
                with redirect_stdout(sys.stderr):  # What a user's Python function prints.
                    result = next(coming, None)
                if result is None:
                    break
                results.append(result)
                say(*_lines(result))
        if junit:
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_bytes(_junit(results))
    failed, updated = sum(one.has_failed for one in results), sum(one.is_updated for one in results)
    counts = {"passed": len(results) - failed - updated, "updated": updated, "failed": failed}
    say(f"{counted(len(results), 'case')}: {listed(counts)}.")
    if updated:
        say("Read what was written, since it is now taken as right.")
    if any(one.differences for one in results):
        say("If the new results are the right ones: ftran test --update")
    raise typer.Exit(1 if failed else 0)


@contextmanager
def _without_progress() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def _lines(result: "CaseResult") -> list[str]:
    name = printable(result.case.name)
    if result.error:
        details = error_lines(result.error.code, result.error.text, result.error.hint)
    else:
        details = [printable(line) for line in result.differences[:_MOST_DIFFERENCES]]
        if more := len(result.differences) - len(details):
            details.append(f"and {more:,} more")
    if details:
        return [f"{coloured('FAIL')} {name}", *(f"       {line}" for line in details)]
    note = ": updated" if result.is_updated else "" if result.compares_rows else ": no rows are compared"
    return [f"{coloured('ok  ')} {name}{note}"]


def _junit(results: Sequence["CaseResult"]) -> bytes:
    from xml.etree import ElementTree

    def text(line: str) -> str:
        """XML has no way to write these two."""
        return printable(line).translate({0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"})

    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        suites,
        "testsuite",
        name="ftran",
        tests=str(len(results)),
        failures=str(sum(bool(one.differences) for one in results)),
        errors=str(sum(bool(one.error) for one in results)),
        time=f"{sum(one.seconds for one in results):.3f}",
    )
    for result in results:
        group, _, name = text(result.case.name).rpartition("/")
        case = ElementTree.SubElement(
            suite, "testcase", classname=group, name=name, time=f"{result.seconds:.3f}"
        )
        error = result.error
        if lines := [f"{error.code}: {error.text}", f"HINT: {error.hint}"] if error else result.differences:
            fault = ElementTree.SubElement(case, "error" if error else "failure", message=text(lines[0]))
            fault.text = "\n".join(map(text, lines))
    return bytes(ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True))
