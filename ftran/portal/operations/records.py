"""A file's records that have been tried: a page of them, one with its trail, and their causes."""

import json
import re
import threading
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import polars as pl

from ftran.config.request_type import RequestType, column_name
from ftran.config.type_spec import child_of, qualified
from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.errors import Code, FtranError, NeedsChoiceError, RecordCode
from ftran.features.erase import erased
from ftran.features.retention.purge import require_records
from ftran.portal.access import users
from ftran.portal.access.users import User
from ftran.portal.operations import entities
from ftran.portal.operations.masking import MASK, Masking, masked
from ftran.portal.operations.statements import SQL, wanted
from ftran.records import request
from ftran.records.children import CHILD_NO
from ftran.records.columns import FAULT, LINE, RECORD_NO, RETRY_COUNT, STATUS, Layout
from ftran.records.transform import Transform
from ftran.reports.reasons import heading_of, words_of
from ftran.secrecy.causes import Cause, Quoting
from ftran.store import details, error_groups, files, frames, marks
from ftran.store.database import Connection
from ftran.store.error_groups import COUNTED_AT_ONCE, LEFT_BY_CANCEL, UNSETTLED, StoredErrorGroup
from ftran.store.files import File
from ftran.store.marks import RecordMark
from ftran.wording import ANY_CHILD_PLACE, CHILD_PLACE

PAGE_SIZE = 50
SEARCH_SECONDS = 0.06
_WIDEST_WINDOW = 40_000

_MAX_CAUSES_LISTED = 20
_FILES_REMEMBERED = 200

_Groups = list[StoredErrorGroup]
_counted: dict[tuple[Path, int, tuple[str, ...], error_groups.Telling], tuple[object, _Groups]] = {}
_counting = threading.Lock()


@dataclass(frozen=True)
class Reason:
    field: str | None
    column: str | None
    code: str
    words: str


@dataclass(frozen=True)
class Record:
    record_no: int
    line: int
    status: str
    retry_count: int
    corrected_by: int | None
    ignored_by: str | None
    reasons: list[Reason]
    values: dict[str, str | None]
    """Each field's text, as it was read."""
    undone: Literal["wholly", "partly"] | None = None
    """Its status stays PROCESSED."""


@dataclass(frozen=True)
class RecordPage:
    records: list[Record]
    after: int | None
    """Where the next page starts, if the file goes on. A search that takes long gives a short page."""


@dataclass(frozen=True)
class StatusChange:
    from_status: str
    to_status: str
    at: datetime
    actor: str


@dataclass(frozen=True)
class Effect:
    service: str
    result: str
    entity_type: str | None
    entity: str | None


@dataclass(frozen=True)
class RecordChild:
    child_no: int
    line: int
    values: dict[str, str | None]
    failed: bool
    """Whether one of its record's reasons names it."""


@dataclass(frozen=True)
class RecordReport:
    record: Record
    children: dict[str, list[RecordChild]]
    trail: list[StatusChange]
    services: list[Effect]
    entities: list[entities.Mention]
    columns: dict[str, str]
    """For each field, its name in the file."""
    corrected_by_record: int | None
    """The record of the file `corrected_by` that replaced it."""
    corrected_by_line: int | None
    marks: list[RecordMark]
    erased_under: str | None
    """The ticket, if its values were erased."""
    may_pass: bool
    """Whether a retry could end otherwise."""


def search(
    user: User,
    engine: Engine,
    file_id: int,
    *,
    statuses: Collection[str] = (),
    cause_id: str | None = None,
    text: str | None = None,
    after: int = 0,
    limit: int = PAGE_SIZE,
) -> RecordPage:
    """In file order. `text` is a part of any cell."""
    file = users.file_for(engine, user, file_id)
    require_records(file)
    masking = Masking(user, engine)
    quoting = masking.quoting(file)
    if quoting.sensitive_fields and wanted(text):
        message = "Records with sensitive fields cannot be searched by value."
        raise FtranError(Code.FORBIDDEN, message, "Look for them by status, or by cause.")
    known = [status for status in details.STATUSES if not statuses or status in statuses]
    # Cells are stored as JSON.
    text = wanted(json.dumps(wanted(text) or "", ensure_ascii=False)[1:-1])
    found = [pl.DataFrame(schema=details.ROW_SCHEMA)]
    after, width, count = max(after, 0), limit + 1, 0
    deadline = time.monotonic() + SEARCH_SECONDS
    while after < file.total and count <= limit and (len(found) == 1 or time.monotonic() < deadline):
        window = range(after + 1, min(after + width, file.total) + 1)
        tests = {"cause": wanted(cause_id), "text": text}
        found.append(_rows(engine, file, window, known, limit + 1 - count, quoting.telling_codes, **tests))
        after, width, count = window[-1], min(width * 10, _WIDEST_WINDOW), count + found[-1].height
    records = _records_of(engine, file, pl.concat(found).head(limit), masking)
    return RecordPage(
        records, records[-1].record_no if count > limit else after if after < file.total else None
    )


def outstanding(user: User, engine: Engine, file_id: int) -> list[Record]:
    """The first of those that a correction may replace."""
    found = search(user, engine, file_id, statuses=(*details.FAILED, "IGNORE")).records
    return [record for record in found if not (record.corrected_by or record.ignored_by)]


def has_a_row_for_each(user: User, engine: Engine, file_id: int) -> bool:
    """In JSON and XML many records may share a line, and only their numbers tell them apart."""
    file = users.file_for(engine, user, file_id)
    return files.request_type(engine.connection, file).file.format not in ("json", "xml")


def headings(user: User, engine: Engine, file_id: int) -> dict[str, str]:
    """By field, for those that the file's column names give."""
    request_type = files.request_type(engine.connection, users.file_for(engine, user, file_id))
    fields = request_type.every_field if request_type.file.tabular else ()
    return {field.name: field.locator for field in fields if isinstance(field.locator, str)}


def at_rows(user: User, engine: Engine, file_id: int, rows: tuple[int, ...]) -> tuple[int, ...]:
    """The numbers of outstanding records, which a page names by their rows."""
    if not (rows and has_a_row_for_each(user, engine, file_id)):
        return rows
    found: dict[int, int] = dict(
        engine.connection.execute(SQL["at_rows"], {"file_id": file_id, "rows": list(rows)}).fetchall()
    )
    for row in (row for row in rows if row not in found):
        message = f"Row {row} of job {file_id} is not one that is still to be fixed."
        raise NeedsChoiceError(Code.NEEDS_CHOICE, message, "", "records")
    return tuple(found[row] for row in rows)


def report(user: User, engine: Engine, file_id: int, record_no: int) -> RecordReport:
    file = users.file_for(engine, user, file_id)
    require_records(file)
    if not 0 < record_no <= file.total:
        raise FtranError(Code.NOT_FOUND, f"{file} has no record {record_no}.", f"It has {file.total:,}.")
    masking = Masking(user, engine)
    quoting = masking.quoting(file)
    rows = _rows(
        engine, file, range(record_no, record_no + 1), list(details.STATUSES), 1, error_groups.BY_CODE_ALONE
    )
    if rows.is_empty():
        message = f"Record {record_no} of {file} is waiting to be tried."
        raise FtranError(Code.WRONG_STATUS, message, "It is shown here once it has been.")
    (record,) = _records_of(engine, file, rows, masking)
    connection, which = engine.connection, {"file_id": file_id, "record_no": record_no}
    shown = {value for value in record.values.values() if value != MASK}
    request_type = files.request_type(connection, file)
    hidden = quoting.sensitive_fields or quoting.hidden_lookups(request_type)
    replacement = (
        connection.execute(SQL["replacement"], which).fetchall()[0][0] if record.corrected_by else None
    )
    return RecordReport(
        record,
        _children_of(file, request_type, rows, record, quoting),
        [StatusChange(*row) for row in connection.execute(SQL["trail"], which, prepare=False)],
        [
            Effect(service, result, kind, masked(entity) if hidden and entity not in shown else entity)
            for service, result, kind, entity in connection.execute(SQL["services"], which, prepare=False)
        ],
        entities.mentioned(user, engine, request_type, record.values),
        {field.name: column_name(field) for field in request_type.fields},
        replacement,
        details.lines_of(connection, record.corrected_by, [replacement]).get(replacement)
        if record.corrected_by and replacement
        else None,
        marks.of_file(connection, file_id, record_no),
        erased.ticket_of(connection, file, record_no),
        all(_may_pass(request_type, one.code, one.field) for one in record.reasons),
    )


def marks_of(user: User, engine: Engine, file_id: int) -> list[RecordMark]:
    return marks.of_file(engine.connection, users.file_for(engine, user, file_id).file_id)


def _rows(
    engine: Engine,
    file: File,
    window: range,
    statuses: list[str],
    limit: int,
    by_words: error_groups.Telling,
    **tests: Any,
) -> pl.DataFrame:
    is_narrow = "PROCESSED" not in statuses or tests.get("cause")
    if not is_narrow:
        details.summarize(engine.connection)
    query = SQL["records"].format(
        columns=details.COLUMNS,
        cause_id=error_groups.cause_id_sql(by_words),
        narrow="AND status <> 'PROCESSED'" if is_narrow else "",
    )
    place = {"file_id": file.file_id, "first": window.start, "last": window[-1]}
    parameters = place | {"statuses": statuses, "limit": limit, "cause": None, "text": None} | tests
    parameters |= _in_small_letters(tests.get("text"))
    return frames.fetch(engine.connection, query, parameters, details.ROW_SCHEMA)


def _in_small_letters(text: str | None) -> dict[str, str | None]:
    """With the capitals beyond A to Z that it must match, which a database's collation may not know."""
    small = "".join(one.lower() if len(one.lower()) == 1 else one for one in text or "")
    pairs = {one.upper(): one for one in small if not one.isascii() and len(one.upper()) == 1}
    return {"text": small or None, "capitals": "".join(pairs), "small": "".join(pairs.values())}


def _records_of(engine: Engine, file: File, rows: pl.DataFrame, masking: Masking) -> list[Record]:
    """Stored rows as records with named values, masked."""
    if rows.is_empty():
        return []
    quoting = masking.quoting(file)
    request_type, layout = files.request_type(engine.connection, file), Layout.stored(file.layout)
    hidden = _hidden(request_type, quoting)
    unseen = {*hidden, *quoting.hidden_lookups(request_type)}
    frame = request.decode(rows, layout)
    parsed = Transform(request_type, layout, file.constants).values(frame)
    texts = pl.DataFrame({name: values.text for name, values in parsed.items()}).to_dicts()
    columns = {field.name: heading_of(field) for field in request_type.every_field}
    own = frame.select(FAULT, RECORD_NO, LINE, STATUS, RETRY_COUNT, "corrected_by", "ignored_by").rows()
    records, undone = [], _undone(engine, file, frame[RECORD_NO].to_list())
    for (fault, record_no, line, status, retries, corrected_by, ignored_by), values, its_causes in zip(
        own, texts, masking.causes(file, frame["errors"]), strict=True
    ):
        # In a malformed record a secret may have slipped into any column.
        hides_all = hidden and (fault or request_type.whole)
        reasons = [
            Reason(name := one["field"], name and columns.get(name, name), one["code"], _words(one))
            for one in its_causes
        ]
        shown = {name: masked(text) if hides_all or name in unseen else text for name, text in values.items()}
        fate = undone.get(record_no) if status == "PROCESSED" else None
        records.append(
            Record(record_no, line, status, retries, corrected_by, ignored_by, reasons, shown, fate)
        )
    return records


def _undone(engine: Engine, file: File, numbers: list[int]) -> dict[int, Literal["wholly", "partly"]]:
    """Those that an undo left whole are not among them. Number 0 stands for any of the file's."""
    if not file.undone_at:
        return {}
    which = {"file_id": file.file_id, "records": [0, *numbers]}
    left: dict[int, bool] = dict(engine.connection.execute(SQL["left_by_undo"], which).fetchall())
    in_part = {number: left.get(0, left.get(number)) for number in numbers}
    return {number: "partly" if part else "wholly" for number, part in in_part.items() if part is not False}


def _may_pass(request_type: RequestType, code: str, name: str | None) -> bool:
    """A retry reads the same cells under the same rules, so what breaks a field's own rule does so again."""
    field = next((one for one in request_type.every_field if one.name == name), None)
    if field is None or field.expr or request_type.transform:
        return code != RecordCode.MALFORMED
    is_own_rule: dict[str, bool] = {
        RecordCode.MALFORMED: True,
        RecordCode.NOT_ALLOWED: True,
        RecordCode.REQUIRED: field.required,
        RecordCode.INVALID_VALUE: field.type != "text",
    }
    return not is_own_rule.get(code)


def _hidden(request_type: RequestType, quoting: Quoting) -> set[str]:
    """The sensitive fields, with those that a feed's values add."""
    return {*quoting.sensitive_fields, *(field.name for field in request_type.every_field if field.sensitive)}


def _children_of(
    file: File, request_type: RequestType, row: pl.DataFrame, record: Record, quoting: Quoting
) -> dict[str, list[RecordChild]]:
    layout, hidden = Layout.stored(file.layout), _hidden(request_type, quoting)
    frame, transform = request.decode(row, layout), Transform(request_type, layout, file.constants)
    unseen = request_type.value_names if hidden and frame[FAULT][0] else hidden
    unseen = unseen.union(quoting.hidden_lookups(request_type))
    found = {}
    for child in request_type.children:
        rows, parsed = transform.children(frame, child.name)
        texts = pl.DataFrame({name: one.text for name, one in parsed.items()})
        secret = [name for name in parsed if qualified(child.name, name) in unseen]
        texts = texts.with_columns(
            pl.when(pl.col(n).is_not_null()).then(pl.lit(MASK)).alias(n) for n in secret
        )
        said = " ".join(
            one.words for one in record.reasons if _may_be_of(child.name, one.field, request_type)
        )
        found[child.name] = [
            RecordChild(number, line, values, CHILD_PLACE.format(number, line) in said)
            for number, line, values in zip(rows[CHILD_NO], rows[LINE], texts.to_dicts(), strict=True)
        ]
    return found


def _may_be_of(name: str, field: str | None, request_type: RequestType) -> bool:
    """Whether a cause is not one of other children. In JSON, two kinds may share a number and a line."""
    owner = child_of(field or "") or field
    return owner == name or all(child.name != owner for child in request_type.children)


def _words(cause: Cause) -> str:
    """Without its field, which a page shows apart."""
    return words_of(cause) if cause["value"] is None else f"'{cause['value']}' {words_of(cause)}"


@dataclass(frozen=True)
class CauseCount:
    cause_id: str
    """With `status`, it names the records for `search` and `file_actions.mark`."""
    status: str
    field: str | None
    column: str | None
    code: str
    message: str
    count: int
    first_record: int
    first_line: int
    example: str | None
    """The first record's value, or what a service said of it."""
    words: str | None
    """What a service said of them all. An ellipsis stands for a value of each record's own."""
    may_pass: bool
    """Whether a retry could end otherwise."""


@dataclass(frozen=True)
class Causes:
    causes: list[CauseCount]
    """The commonest first."""
    others: int
    """How many records have a cause that is not listed."""
    by_status: dict[str, int]
    is_whole: bool
    """If not, these are of the first COUNTED_AT_ONCE records, and the rest are being counted."""


def causes_of(user: User, engine: Engine, file_id: int, *, ignored: bool = False) -> Causes:
    """A file's errors, or else its ignored records, by cause. Very many are counted in the background."""
    file = users.file_for(engine, user, file_id)
    quoting, request_type = Masking(user, engine).quoting(file), files.request_type(engine.connection, file)
    groups, is_whole = _error_groups(
        engine, file, ("IGNORE",) if ignored else UNSETTLED, quoting.telling_codes
    )
    groups = sorted(groups, key=lambda group: group.cause_id != LEFT_BY_CANCEL)
    listed = [group for group in groups[:_MAX_CAUSES_LISTED] if group.message or ignored]
    parameters = {"file_id": file_id, "records": [group.first_record for group in listed]}
    errors: dict[int, str] = dict(engine.connection.execute(SQL["examples"], parameters).fetchall())
    shown = Masking(user, engine).causes(file, list(errors.values())) if errors else []
    examples = {no: its[0]["detail"] or its[0]["value"] for no, its in zip(errors, shown, strict=True) if its}
    messages = {
        no: re.sub(ANY_CHILD_PLACE, "", its[0]["message"])
        for no, its in zip(errors, shown, strict=True)
        if its
    }
    columns: dict[str | None, str] = {one.name: heading_of(one) for one in request_type.every_field}
    causes = [
        CauseCount(
            *(one.cause_id, one.status, one.field, columns.get(one.field, one.field), one.code),
            (one.message and messages[one.first_record])
            or ("was left when the file was cancelled" if one.cause_id == LEFT_BY_CANCEL else "was waiting"),
            *(
                one.count,
                one.first_record,
                one.first_line,
                examples.get(one.first_record) if one.message else None,
            ),
            one.words,
            _may_pass(request_type, one.code, one.field),
        )
        for one in listed
        if one.first_record in examples or not one.message
    ]
    by_status: Counter[str] = Counter()
    for group in groups:
        by_status[group.status] += group.count
    others = sum(by_status.values()) - sum(cause.count for cause in causes)
    return Causes(causes, others, dict(sorted(by_status.items())), is_whole)


def numbers_with_cause(user: User, engine: Engine, file: File, status: str, cause_id: str) -> list[int]:
    by_words = Masking(user, engine).quoting(file).telling_codes
    return error_groups.records_of(engine.connection, file.file_id, status, wanted(cause_id), by_words)


def _error_groups(
    engine: Engine, file: File, statuses: tuple[str, ...], by_words: error_groups.Telling
) -> tuple[_Groups, bool]:
    if "IGNORE" in statuses:
        has_any = file.skipped > 0 and file.state not in ("DECLINED", "UNDONE")
    else:
        has_any = file.failed > 0 or (file.pending > 0 and file.status != "PENDING")
    if file.purged_at or not has_any:
        return [], True
    key = (engine.home.path, file.file_id, statuses, by_words)
    stamp, groups = _counted.get(key, (None, []))
    if stamp == file:
        return groups, True

    def count(connection: Connection, limit: int | None) -> _Groups:
        return error_groups.of_file(connection, file.file_id, limit, statuses=statuses, by_words=by_words)

    def count_all(own: Engine) -> None:
        """The result holds for as long as the file's row, with its counts and its batch, is the same."""
        try:
            with suppress(FtranError), explaining(), own:
                found = count(own.connection, None)
                if len(_counted) >= _FILES_REMEMBERED:
                    del _counted[next(iter(_counted))]
                _counted[key] = (file, found)
        finally:
            _counting.release()

    groups = count(engine.connection, COUNTED_AT_ONCE)
    if sum(group.count for group in groups) < COUNTED_AT_ONCE:
        return groups, True
    if _counting.acquire(blocking=False):
        own = Engine(engine.home, engine.actor)
        threading.Thread(target=count_all, args=(own,), name="causes", daemon=True).start()
    return groups, False
