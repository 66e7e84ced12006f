"""What became of a case's files and records, against what it expects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ftran.features.cases.case import FileOutcome, RecordOutcome
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.wording import labelled_cause

_NOT_APPLIED = """
SELECT record_no, status, line, errors -> 0 ->> 'field', errors -> 0 ->> 'code', errors -> 0 ->> 'message',
       errors -> 0 ->> 'detail'
  FROM ftran.file_request_detail WHERE file_id = %s AND status NOT IN ('PROCESSED', 'PENDING') ORDER BY 1"""
_COMPARED = ("error_code", "total", "processed", "failed", "skipped", "pending")


@dataclass(frozen=True)
class ActualFile:
    outcome: FileOutcome
    why: str
    causes: dict[int, str]
    """Words are shown but never compared, so that a better message breaks no case."""

    @classmethod
    def of(cls, connection: Connection, file: File) -> "ActualFile":
        records, causes = [], {}
        for number, status, line, field, code, message, detail in connection.execute(
            _NOT_APPLIED, [file.file_id]
        ):
            records.append(RecordOutcome(record_no=number, status=status, field=field, code=code))
            causes[number] = ": ".join(
                filter(None, [f"line {line}", labelled_cause(field, message or ""), detail])
            )
        counts = {name: getattr(file, name) for name in _COMPARED}
        outcome = FileOutcome(name=file.file_name, status=file.status, records=tuple(records), **counts)
        return cls(outcome, f" ({file.error_code}: {file.error_message})" * bool(file.error_code), causes)


def differences(expected: Sequence[FileOutcome], actual: Sequence[ActualFile]) -> Iterator[str]:
    """Files of one name are paired in their order."""
    left = list(actual)
    for wanted in expected:
        if found := next((one for one in left if one.outcome.name == wanted.name), None):
            left.remove(found)
            yield from (f"{wanted.name}: {line}" for line in _of_file(wanted, found))
        else:
            yield f"{wanted.name} is expected, but was not taken"
    yield from (f"{one.outcome.name} is {one.outcome.status}, but is not in expected.toml" for one in left)


def _of_file(wanted: FileOutcome, actual: ActualFile) -> Iterator[str]:
    found = actual.outcome
    if found.status != wanted.status:
        yield f"it is {found.status}{actual.why}, expected {wanted.status}"
        return
    if counts := _unequal(wanted, found, _COMPARED):
        yield counts + actual.why
    if wanted.records is None:
        # Causes that explain a count.
        yield from (f"record {n} is not applied ({cause})" for n, cause in actual.causes.items() if counts)
        return
    wanted_records, records = ({one.record_no: one for one in side.records or ()} for side in (wanted, found))
    for number in sorted({*wanted_records, *records}):
        usual = RecordOutcome(record_no=number, status="PROCESSED" if found.processed else "PENDING")
        if number > (found.total or 0):
            yield f"it has no record {number}"
        elif line := _of_record(wanted_records.get(number, usual), records.get(number, usual)):
            yield f"record {number}{line}" + (f" ({actual.causes[number]})" if number in records else "")


def _of_record(wanted: RecordOutcome, found: RecordOutcome) -> str:
    if found.status != wanted.status:
        return f" is {found.status}, expected {wanted.status}"
    return f": {unequal}" if (unequal := _unequal(wanted, found, ("field", "code"))) else ""


def _unequal(wanted: object, found: object, names: Sequence[str]) -> str:
    values = ((name, getattr(found, name), getattr(wanted, name)) for name in names)
    return "; ".join(
        f"{name} is {'empty' if actual is None else actual}, expected {expected}"
        for name, actual, expected in values
        if expected not in (None, actual)
    )
