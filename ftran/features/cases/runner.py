"""Runs cases as `ftran run` would, each on a database of its own."""

import shutil
import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ftran.config.home import Home
from ftran.engine.context import Engine, Options
from ftran.engine.error_mapping import explaining
from ftran.engine.run import Source, run
from ftran.errors import Code, FtranError
from ftran.features.cases import outcomes, scratch
from ftran.features.cases.case import Case
from ftran.features.cases.outcomes import ActualFile
from ftran.features.cases.rows import CaseTable
from ftran.store import files

_STOPS_FOR_CONTENT = (Code.TOO_MANY_ERRORS, Code.SEQUENCE_GAP)


@dataclass
class CaseResult:
    case: Case
    seconds: float = 0
    differences: list[str] = field(default_factory=list)
    error: FtranError | None = None
    """Why it could not be run or compared."""
    is_updated: bool = False
    compares_rows: bool = False

    @property
    def has_failed(self) -> bool:
        return bool(self.error or self.differences)


def run_cases(home: Home, cases: Sequence[Case], *, update: bool) -> Generator[CaseResult, None, None]:
    with scratch.scratch_cluster(home) as cluster:
        for case in cases:
            result, start = CaseResult(case), time.monotonic()
            try:
                with explaining():
                    if update:
                        result.is_updated = _update(cluster, case)
                    else:
                        result.differences = _compare(cluster, case)
                    result.compares_rows = bool(case.row_files())
            except FtranError as error:
                if error.code is Code.INTERRUPTED:
                    raise
                result.error = error
            result.seconds = time.monotonic() - start
            yield result


def _compare(cluster: scratch.ScratchCluster, case: Case) -> list[str]:
    expected = case.expected()
    with _prepared(cluster, case) as engine:
        found = list(outcomes.differences(expected, _run_files(engine, case)))
        for name, path in case.row_files().items():
            found += CaseTable.named(engine.connection, name).differences(path.read_bytes())
    return found


def _update(cluster: scratch.ScratchCluster, case: Case) -> bool:
    """A file of rows keeps its columns. A case that has none gets one for each table that it changes."""
    present = {name: path.read_bytes() for name, path in case.row_files().items()}
    is_new = not present or not all(content.strip() for content in present.values())
    earlier = _values_after(cluster, case, [*present]) if is_new else {}
    with _prepared(cluster, case) as engine:
        actual, written = _run_files(engine, case), {}
        for name in present or earlier:
            table = CaseTable.named(engine.connection, name)
            if (content := present.get(name, b"")).strip():
                columns = table.columns_in(content)
            else:
                # What differs between two runs, such as a time or a random id, cannot be expected.
                steady = (one for one in table.columns if Counter(table.rows([one])) == earlier[name][one])
                columns = [one for one in steady if one not in table.from_the_clock]
            if columns:
                written[name] = table.as_csv(columns)
    changes = [case.write_rows(name, content) for name, content in written.items()]
    return case.write_expected([one.outcome for one in actual]) or any(changes)


def _values_after(
    cluster: scratch.ScratchCluster, case: Case, names: list[str]
) -> dict[str, dict[str, Counter[object]]]:
    """Of each column of those tables, or else of the tables that the case changes."""
    with _prepared(cluster, case) as engine:
        connection = engine.connection
        tables = [CaseTable.named(connection, name) for name in names] or CaseTable.every(connection)
        before = {table.name: Counter(table.rows(table.columns)) for table in tables}
        _run_files(engine, case)
        return {
            table.name: {column: Counter(table.rows([column])) for column in table.columns}
            for table in tables
            if names or Counter(table.rows(table.columns)) != before[table.name]
        }


@contextmanager
def _prepared(cluster: scratch.ScratchCluster, case: Case) -> Iterator[Engine]:
    with cluster.new_home(case.spec().feed) as home:
        for name, script in case.scripts().items():
            scratch.set_up(home, name, script)
        with Engine(home, "test") as engine:
            yield engine


def _run_files(engine: Engine, case: Case) -> list[ActualFile]:
    spec, inbox = case.spec(), Path(engine.locations.folder(scratch.DROP_FOLDER).path)
    source = (
        Source.of_feed(engine.home, spec.feed)
        if spec.feed
        else Source(str(spec.request_type), scratch.DROP_FOLDER)
    )
    for paths in case.runs():
        for path in paths:
            shutil.copyfile(path, inbox / path.name)
        # On one thread, a serial column is numbered alike each time.
        batch = run(engine, source, Options(threads=1))
        for error in batch.errors:
            if not (error.code.is_hold or error.code in _STOPS_FOR_CONTENT):
                raise error
        if batch.errors:
            break  # The feed waits for a person.
        for name in sorted({path.name for path in paths} - {file.file_name for file in batch.files.values()}):
            hint = "Give it a name that the type's extension and the feed's file_name match, or remove it."
            raise FtranError(Code.NO_FILE, f"A run does not take the case's file {name}.", hint)
    return [
        ActualFile.of(engine.connection, file) for file in files.where(engine.connection, "ORDER BY file_id")
    ]
