"""A test case as it lies in its folder: case.toml, files/, expected.toml and rows/."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import tomli_w

from ftran.config import toml
from ftran.config.home import Home
from ftran.config.settings import Natural, Positive
from ftran.config.toml import Mistake, Model
from ftran.errors import Code, FtranError

_CASE, _EXPECTED, _SETUP = "case.toml", "expected.toml", "setup.sql"
_USUAL_FOLDERS = ("request_types", "tests")
_ABOUT_EXPECTED = "# `ftran test --update` rewrites this file. A key that is left out is not compared.\n"


class CaseSpec(Model, frozen=True, kw_only=True):
    """What a case runs.

    Its input is in `files/`, where each subfolder is a further run, and its expected rows are in
    `rows/TABLE.csv`.
    """

    request_type: str | None = None
    """The request type to test. Give this or `feed`."""
    feed: str | None = None
    """The feed to test, with its `values`."""
    setup: tuple[str, ...] | None = None
    """The SQL files that create and fill the tables. The default is `setup.sql`."""


class RecordOutcome(Model, frozen=True, kw_only=True, omit_defaults=True):
    """Every record that should be neither PROCESSED nor PENDING."""

    record_no: Positive
    """The record's number, from 1."""
    status: str
    """Its status, such as `"ERROR"`."""
    field: str | None = None
    """The field at fault."""
    code: str | None = None
    """Its error code."""


class FileOutcome(Model, frozen=True, kw_only=True, omit_defaults=True):
    """How a file should end."""

    name: str
    """The file's name."""
    status: str
    """Its status, such as `"COMPLETE"`."""
    error_code: str | None = None
    """Its error code."""
    total: Natural | None = None
    """Its number of records."""
    processed: Natural | None = None
    """How many were applied."""
    failed: Natural | None = None
    """How many failed."""
    skipped: Natural | None = None
    """How many were skipped or ignored."""
    pending: Natural | None = None
    """How many still wait."""
    records: tuple[RecordOutcome, ...] | None = None


class Expected(Model, frozen=True, kw_only=True):
    """The expected results, which `ftran test --update` writes. A key that is left out is not compared."""

    files: tuple[FileOutcome, ...]
    """One table for each file that the case runs."""


@dataclass(frozen=True)
class Case:
    folder: Path
    name: str

    def spec(self) -> CaseSpec:
        with toml.naming(f"{self.name}/{_CASE}"):
            spec = toml.load(self.folder / _CASE, CaseSpec)
            if bool(spec.request_type) == bool(spec.feed):
                raise Mistake("it must name what it tests.", "Give either request_type or feed.")
        return spec

    def scripts(self) -> dict[str, str]:
        names = self.spec().setup
        if names is None:
            names = (_SETUP,) if (self.folder / _SETUP).exists() else ()
        with toml.naming(f"{self.name}/{_CASE}"):
            return {name: toml.read_text(self.folder / name) for name in names}

    def runs(self) -> list[list[Path]]:
        """The files of each run: those in files/, and then those of each folder in it."""
        top = self.folder / "files"
        folders = [top, *(path for path in _visible_in(top) if path.is_dir())]
        runs = [[path for path in _visible_in(folder) if not path.is_dir()] for folder in folders]
        if not any(runs):
            raise FtranError(Code.NO_FILE, f"{self.name} has no file to run.", f"Put one in {top}.")
        return [*filter(None, runs)]

    def expected(self) -> Sequence[FileOutcome]:
        with toml.naming(f"{self.name}/{_EXPECTED}"):
            if not (self.folder / _EXPECTED).exists():
                raise Mistake("there is no such file.", "`ftran test --update` writes it. Then read it.")
            return toml.load(self.folder / _EXPECTED, Expected).files

    def row_files(self) -> dict[str, Path]:
        """By the name of their table. Any other file would silently go uncompared."""
        paths = _visible_in(self.folder / "rows")
        for path in (path for path in paths if path.suffix.lower() != ".csv"):
            message = f"{self.name}/rows/{path.name} is not a CSV file."
            raise FtranError(Code.INVALID_CONFIG, message, "Name it TABLE.csv, or remove it.")
        return {path.stem: path for path in paths}

    def write_expected(self, files: Sequence[FileOutcome]) -> bool:
        text = _ABOUT_EXPECTED
        for file in msgspec.to_builtins(files):
            records = file.pop("records", None)
            text += f"\n[[files]]\n{tomli_w.dumps(file)}"
            if records is not None:
                lines = (", ".join(tomli_w.dumps(record).rstrip().split("\n")) for record in records)
                listed = "".join(f"\n  {{ {line} }}," for line in lines)
                text += f"records = [{listed}\n]\n" if listed else "records = []\n"
        return _write(self.folder / _EXPECTED, text.encode())

    def write_rows(self, table: str, content: bytes) -> bool:
        return _write(self.row_files().get(table, self.folder / "rows" / f"{table}.csv"), content)


def find_cases(home: Home, folder: Path | None) -> list[Case]:
    tops = [folder.resolve()] if folder else [home.path / name for name in _USUAL_FOLDERS]
    found = sorted(
        path.parent for top in tops for path in top.rglob(_CASE) if path.parent.name != "request_types"
    )
    if not found:
        raise FtranError(
            Code.NO_FILE,
            f"There is no folder with a {_CASE} in {' or '.join(map(str, tops))}.",
            "`ftran init --from SAMPLE` drafts a case beside its request type.",
        )
    return [
        Case(path, str(path.relative_to(home.path) if path.is_relative_to(home.path) else path))
        for path in found
    ]


def draft_case(home: Home, code: str, sample: Path, *, total: int, failed: int) -> Case | None:
    """None if there is one already."""
    name = f"request_types/{code}.tests/sample"
    case = Case(home.path / name, name)
    if os.path.lexists(case.folder):
        return None
    (case.folder / "files").mkdir(parents=True)
    shutil.copyfile(sample, case.folder / "files" / sample.name)
    case.write_expected([FileOutcome(name=sample.name, status="COMPLETE", total=total, failed=failed)])
    (case.folder / _CASE).write_text(
        "# `ftran test` runs files/ on a scratch database, and compares with expected.toml and rows/.\n"
        f'request_type = "{code}"\nsetup = ["../../{code}.sql"]\n'
    )
    return case


def _visible_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if not path.name.startswith((".", "~$")))


def _write(path: Path, content: bytes) -> bool:
    """Whether that changed it."""
    if path.exists() and path.read_bytes() == content:
        return False
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return True
