"""Why rows were not applied, worded for the person who filled them in.

A stored cause may name a script, a constraint, a table's column or a key of the request type. A sender's
words are made from its code and its field's rules instead, with the template's headings and rows' numbers.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from ftran.config.request_type import RequestType, column_name
from ftran.config.type_spec import Field, child_of
from ftran.errors import FtranError, RecordCode
from ftran.records.transform import CLEAR
from ftran.reports import field_words, stored
from ftran.secrecy.causes import Cause, Quoting, of_records
from ftran.services import refusal
from ftran.services.plan import Plan
from ftran.store import details, error_groups, files
from ftran.store.catalog import Capacity
from ftran.store.database import Connection
from ftran.store.error_groups import COUNTED_AT_ONCE, ErrorGroup
from ftran.store.files import File
from ftran.wording import ANY_CHILD_PLACE, counted, labelled_cause

_REFUSED = "was refused"
_WHATEVER_THE_FIELD: dict[str, str] = {
    RecordCode.NO_MATCH: "is not known, so there is nothing to change",
    RecordCode.PASSING_FAULT: "met a passing fault of the system, and needs no fixing",
    RecordCode.WORKER_CRASHED: "could not be worked on: tell an operator",
}
_POINT_TO_RECORDS = (
    *(RecordCode.ALREADY_APPLIED, RecordCode.ID_REUSED, RecordCode.ALREADY_CORRECTED, RecordCode.GIVEN_UP),
    *(RecordCode.PARTLY_UNDONE, RecordCode.SUPERSEDED, RecordCode.HELD_BACK, RecordCode.DUPLICATE_RECORD),
)
_IN_THE_TYPES_WORDS = (
    *(RecordCode.NOT_ALLOWED, RecordCode.UNKNOWN_REFERENCE, RecordCode.MALFORMED, RecordCode.ROLLED_BACK),
    RecordCode.WRONG_SUM,
    *_POINT_TO_RECORDS,
)
"""Their messages hold only what the template's guide says too, or places in files."""

_POINTER = re.compile(r"record ([0-9]{1,9}) of file ([0-9]{1,18})|^repeats record ([0-9]{1,9})$")
_FIELD_NAMES = re.compile(r"(?:(?<=has set )|(?<=differs in )).+")
_CHILDS_FIELD = re.compile(r"\w+\.\w+")


def heading_of(field: Field) -> str:
    """Its name in the file. Where the file has none, its own, without that of its kind of children."""
    return field.locator if isinstance(field.locator, str) else field.name.rpartition(".")[2]


class Reasons:
    """For one file."""

    def __init__(self, connection: Connection, file_id: int, request_type: RequestType) -> None:
        self._connection, self._file_id, self._type = connection, file_id, request_type
        self._fields = {field.name: field for field in request_type.every_field}
        self._lines: dict[tuple[int, int], int] = {}

    def plain(self, records: Sequence[list[Cause]]) -> list[list[Cause]]:
        """Each record's causes, as `causes.of_records` gives them, with a sender's message and detail."""
        return [[self._plain(cause) for cause in causes] for causes in self.by_rows(records)]

    def by_rows(self, records: Sequence[list[Cause]]) -> list[list[Cause]]:
        """For any reader of a page: "record 3 of file 7" is "row 4 of job 7" there."""
        pointing = [cause for causes in records for cause in causes if cause["code"] in _POINT_TO_RECORDS]
        self._find_lines(f"{text}" for cause in pointing for text in (cause["message"], cause["detail"]))
        for cause in pointing:
            cause["message"] = self._with_rows(cause["message"])
            cause["sentence"] = self._with_rows(cause["sentence"])
            cause["detail"] = cause["detail"] and self._with_rows(cause["detail"])
        return list(records)

    def heading(self, name: str | None) -> str | None:
        return heading_of(self._fields[name]) if name and name in self._fields else name

    def sentence(self, cause: Cause) -> str:
        """Of a plain cause: "Action: the facility is not linked"."""
        return labelled_cause(cause["field"], words_of(cause), self.heading(cause["field"]))

    def of_group(self, group: ErrorGroup) -> ErrorGroup:
        """For a stored preview, which has no values and no service's words."""
        cause = Cause(
            field=group.field, code=group.code, message=group.message, value=None, detail=None, sentence=""
        )
        return replace(group, field=self.heading(group.field), message=self.plain([[cause]])[0][0]["message"])

    def _plain(self, cause: Cause) -> Cause:
        code, message, detail = cause["code"], cause["message"], cause["detail"]
        field = self._fields.get(cause["field"] or "")
        if code == RecordCode.SERVICE_REFUSED or (
            code == RecordCode.DATABASE_REFUSED and refusal.is_raised_by_trigger(message)
        ):
            message = _REFUSED if detail else f"{_REFUSED} by a rule of this type of update"
        elif code == RecordCode.DATABASE_REFUSED:
            message, detail = refusal.in_plain_words(message), None
        elif field and field.lookup and code in (RecordCode.UNKNOWN_REFERENCE, RecordCode.SEVERAL_MATCHES):
            given = " and ".join(
                str(self.heading(name)) for name in dict.fromkeys(field.lookup.match.values())
            )
            found = "several things that are" if code == RecordCode.SEVERAL_MATCHES else "nothing that is"
            message = f"The {given} of this row matches {found} stored."
        elif code not in _IN_THE_TYPES_WORDS:
            message, detail = _WHATEVER_THE_FIELD.get(code) or self._of_field(cause, field), None
        elif code == RecordCode.WRONG_SUM:
            message = _CHILDS_FIELD.sub(lambda found: self._childs_heading(found[0]), message)
        elif field and code == RecordCode.MALFORMED:
            message = message.replace(f" ({field.name}) ", f" ({column_name(field)}) ")
        # The words for a child's cause still say which child it is.
        if (place := re.search(ANY_CHILD_PLACE, cause["message"])) and place[0] not in message:
            message += place[0]
        plain = cause.copy()
        plain["message"], plain["detail"] = message, detail
        plain["sentence"] = self.sentence(plain)
        return plain

    def _childs_heading(self, name: str) -> str:
        return f"{self.heading(name)} in its {child_of(name)}" if name in self._fields else name

    def _of_field(self, cause: Cause, field: Field | None) -> str:
        if field is None:
            return "is required" if cause["code"] == RecordCode.REQUIRED else "cannot be stored as it is"
        if cause["code"] == RecordCode.REQUIRED:
            if cause["value"] in CLEAR:
                return "cannot be cleared"
            partners = [] if field.required else [str(self.heading(name)) for name in field.partners]
            return f"is required when {' or '.join(partners)} has a value" if partners else "is required"
        if cause["code"] == RecordCode.DOES_NOT_FIT:
            return _what_fits(self._capacities.get(field.name, Capacity()))
        if field.computed:
            return "cannot be worked out from the row's values"
        kind = field_words.kind_in_words(self._typed.get(field.name, field), self._type)
        return f"must be {kind}" if kind else "has a character or a value that cannot be used"

    @cached_property
    def _plan(self) -> Plan | None:
        # A file is often cancelled because its table is missing.
        with suppress(FtranError), self._connection.transaction():
            return Plan.make(self._connection, self._type)
        return None

    @cached_property
    def _typed(self) -> dict[str, Field]:
        """A field without a type has that of its column."""
        return {field.name: field for field in self._plan.request_type.every_field} if self._plan else {}

    @cached_property
    def _capacities(self) -> dict[str, Capacity]:
        targets = self._plan.targets.values() if self._plan else ()
        return {name: column.capacity for target in targets for column, name in target.fields.items()}

    def _place(self, found: re.Match[str]) -> tuple[int, int]:
        return (int(found[2]), int(found[1])) if found[1] else (self._file_id, int(found[3]))

    def _find_lines(self, texts: Iterable[str]) -> None:
        wanted = defaultdict(set)
        for text in texts:
            for file_id, record_no in map(self._place, _POINTER.finditer(text)):
                wanted[file_id].add(record_no)
        self._lines = {
            (file_id, record_no): line
            for file_id, numbers in wanted.items()
            for record_no, line in details.lines_of(self._connection, file_id, numbers).items()
        }

    def _with_rows(self, text: str) -> str:
        def row(found: re.Match[str]) -> str:
            place = self._place(found)
            name = f"row {self._lines[place]}" if place in self._lines else "a row"
            return f"{name} of job {place[0]}" if found[1] else f"repeats {name}"

        def headings(found: re.Match[str]) -> str:
            return ", ".join(str(self.heading(name)) for name in found[0].split(", "))

        if not _POINTER.search(text):
            return re.sub(r"^file (?=[0-9])", "job ", text)
        return _FIELD_NAMES.sub(headings, _POINTER.sub(row, text))


@dataclass(frozen=True)
class SharedReason:
    """One reason, in the words for the first of the rows that fail for it."""

    sentence: str
    count: int
    first_line: int


def commonest(connection: Connection, file: File, quoting: Quoting, most: int) -> list[SharedReason]:
    """As the error workbook words them, among the first COUNTED_AT_ONCE rows that failed."""
    reasons = Reasons(connection, file.file_id, files.request_type(connection, file))
    rows: dict[tuple[str | None, str], list[tuple[int, str]]] = defaultdict(list)
    room = COUNTED_AT_ONCE if file.failed else 0
    said = error_groups.words_by_record(connection, file.file_id, quoting.telling_codes) if room else {}
    for window in stored.windows(file):
        if not room:
            break
        failed = details.read_errors(connection, file.file_id, window).head(room)
        room -= failed.height
        plain = reasons.plain(of_records(failed["errors"], quoting))
        for number, line, causes in zip(failed["record_no"], failed["line"], plain, strict=True):
            for at, cause in enumerate(causes):
                if cause["code"] != RecordCode.ROLLED_BACK:
                    words = said.get(number) if at == 0 else None
                    rows[cause["field"], words or cause["sentence"]].append((line, cause["sentence"]))
    found = (SharedReason(its[0][1], len(its), its[0][0]) for its in rows.values())
    return sorted(found, key=lambda one: -one.count)[:most]


def words_of(cause: Cause) -> str:
    """A plain cause, to follow its heading. A service's own words need no introduction."""
    if cause["detail"] and cause["message"] == _REFUSED:
        return cause["detail"]
    return ": ".join(filter(None, (cause["message"], cause["detail"])))


def _what_fits(capacity: Capacity) -> str:
    if capacity.length is not None:
        return f"must have at most {counted(capacity.length, 'character')}"
    if capacity.whole_digits is not None and capacity.scale is not None:
        places = counted(max(capacity.scale, 0), "decimal place")
        return f"must have at most {counted(capacity.whole_digits, 'digit')} and {places}"
    return "is too long, too large or too precise to be stored"
