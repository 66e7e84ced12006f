"""Works out a correction's kind, and ties each of its rows to the record that it replaces.

A root is a record as it first came. It and the rows that are tied to it stand for one thing.
"""

from typing import Any

import polars as pl

from ftran.config.type_spec import Field
from ftran.engine.work import Work, parsed_of
from ftran.errors import Code, FaultKind, FtranError, NeedsChoiceError
from ftran.features.corrections.origin import Correction
from ftran.features.erase.erased import digests_of
from ftran.records import digests
from ftran.records.columns import LINE, ORIGINAL_ROW, RECORD_NO, cell
from ftran.records.values import Parsed
from ftran.store import details, files, frames, queries
from ftran.store.files import File, Kind
from ftran.wording import counted

_SQL = queries.load(__package__, "ties.sql")

_NOT_APPLIED = tuple(status for status in details.STATUSES if status != "PROCESSED")
_SHOWN = 10

# A column in which a row and a record agree, the roots that may be met, and whether it must be unique.
_OF_REJECTS = (
    ("line", "is_named", True),
    ("id", "true", True),
    ("digest", "is_open AND is_head", False),
    ("digest", "fate <> 'applied' OR is_head", False),
    ("key", "is_open", True),
    ("digest", "true", False),
    ("key", "NOT is_open", True),
)
_OF_WHOLE = (
    ("id", "fate <> 'applied'", True),
    ("digest", "is_open", False),
    ("digest", "fate <> 'applied'", False),
    ("key", "is_open", True),
    ("key", "fate = 'ignored'", True),
)


def tie(work: Work, said: Correction) -> File:
    """Call it in the transaction that makes the correction's row. Raises, where only a person can tell."""
    return _Tying(work, said).run()


class _Tying:
    def __init__(self, work: Work, said: Correction) -> None:
        self._work, self._said, self._connection = work, said, work.engine.connection
        self._old = files.get(self._connection, said.file_id)
        relatives = files.relatives(self._connection, work.file)
        self._family = [one for one in relatives if one.total]
        same_bytes = next(
            (one for one in self._family if one.sha256 == work.file.sha256 and one.kind != "regular"), None
        )
        self._kind: Kind = same_bytes.kind if same_bytes and said.kind == "correction" else said.kind
        self._is_repeat = same_bytes is not None
        self._facts: dict[str, Any] = {
            "file_id": work.file.file_id,
            "named": said.file_id,
            "records": list(said.records),
            "after": said.written_after,
            "went_on": False,
        }

    def run(self) -> File:
        self._load()
        if self._kind != "rejects":
            self._pair("digest", "fate = 'applied' AND is_head", is_unique=False)
        if self._kind == "correction":
            self._kind = self._proved()
        if self._kind == "whole":
            self._require_applied_unchanged()
        else:
            self._run("narrow_to_rejects")
        self._run("open", is_whole=self._kind == "whole")
        self._require_open_records()
        if self._facts["went_on"] or self._said.lines:
            self._tie_all_by_line()
        for column, roots, is_unique in _OF_WHOLE if self._kind == "whole" else _OF_REJECTS:
            self._pair_as_told()
            self._pair(column, roots, is_unique=is_unique)
        self._pair_as_told(with_new_rows=self._kind == "whole")
        self._pair_leftovers()
        if self._kind == "rejects" and not (self._is_repeat or self._said.records):
            self._require_no_second_reading()
        self._run("keep")
        if self._said.force:
            self._run("force")
        self._connection.execute(_SQL["drop"])
        return files.update(self._connection, self._work.file.file_id, kind=self._kind)

    def _run(self, name: str, **more: Any) -> list[tuple[Any, ...]]:
        cursor = self._connection.execute(_SQL[name], self._facts | more, prepare=False)
        return cursor.fetchall() if cursor.description else []

    def _load(self) -> None:
        work, typed = self._work, self._work.plan.request_type
        fields = typed.compared_fields
        for other in self._family:
            names = files.request_type(self._connection, other).value_names
            fields = [field for field in fields if field.name in names]
        hashed = {"digest": fields, "key": list(work.plan.order.key.fields), "id": typed.id_fields}
        self._connection.execute(_SQL["create"])
        self._copy("ftran_rows", work.file, hashed, details.STATUSES)
        for other in self._family:
            if self._kind != "rejects" or other.kind != "regular":
                self._copy("ftran_loaded", other, hashed, details.STATUSES)
                continue
            self._copy("ftran_loaded", other, hashed, _NOT_APPLIED)
            if (retried := details.as_numbers(self._run("retried", old=other.file_id)[0][0])).len():
                self._copy("ftran_loaded", other, hashed, ("PROCESSED",), retried)
        if self._kind == "rejects" and self._said.applied_before is not None:
            self._load_applied_since(hashed)
        details.find_fates(self._connection, "ftran_loaded", "ftran_fated")
        self._run("members")
        self._run("roots")
        self._connection.execute("ANALYZE ftran_rows, ftran_members, ftran_roots")

    def _load_applied_since(self, hashed: dict[str, list[Field]]) -> None:
        """It comes last, since a file that goes on at this moment may have applied what was being loaded."""
        old = files.get(self._connection, self._old.file_id)
        if old.processed != self._said.applied_before:
            self._facts["went_on"] = True
            if (named := details.as_numbers(self._run("named_and_absent")[0][0])).len():
                self._copy("ftran_loaded", old, hashed, ("PROCESSED",), named)

    def _tie_all_by_line(self) -> None:
        """Nothing else can tell these rows from ones that were applied."""
        self._pair("line", "is_named", is_unique=True)
        if self._said.lines and (
            self._run("leftovers")[0][0] or self._work.file.total != len(self._said.lines)
        ):
            message = "A row is empty now, or is no longer read as a row. Nothing was sent."
            raise FtranError(Code.INVALID_UPLOAD, message, "Put its values back, or leave it out.")
        if self._run("leftovers")[0][0]:
            raise FtranError(
                Code.CANNOT_CORRECT,
                f"{self._old} has gone on since these rejects were written, and may have applied some.",
                "Fix its present rejects instead.",
            ).about(FaultKind.WENT_ON, job=self._old.file_id)

    def _copy(
        self,
        table: str,
        file: File,
        hashed: dict[str, list[Field]],
        statuses: tuple[str, ...],
        numbers: pl.Series | None = None,
    ) -> None:
        wanted = [field for fields in hashed.values() for field in fields]
        line = self._original_row() if file is self._work.file else pl.col(LINE)
        erased = digests_of(self._connection, file, hashed["digest"])
        for records, parsed in parsed_of(self._work, file, wanted, statuses, numbers=numbers):
            hashes = {name: _hash(records, parsed, fields, name) for name, fields in hashed.items()}
            if erased:
                hashes["digest"] = pl.col(RECORD_NO).replace_strict(erased, default=hashes["digest"])
            rows = records.select(file_id=file.file_id, record_no=RECORD_NO, line=line, **hashes)
            frames.copy_into(self._connection, table, rows)

    def _original_row(self) -> pl.Expr:
        if lines := self._said.lines:
            return pl.lit(pl.Series(lines)).gather(pl.col(RECORD_NO).clip(1, len(lines)) - 1)
        columns = self._work.layout.columns
        if self._said.written_after is None or ORIGINAL_ROW not in columns:
            return pl.lit(None, pl.Int64)
        return pl.col(cell(columns.index(ORIGINAL_ROW))).str.strip_chars().cast(pl.Int64, strict=False)

    def _pair(self, column: str, roots: str, *, is_unique: bool) -> None:
        query = _SQL["pair"].format(column=column, roots=roots, is_unique=is_unique)
        self._connection.execute(query, self._facts, prepare=False)

    def _proved(self) -> Kind:
        ((applied, met, outstanding),) = self._run("proof")
        total = self._work.file.total
        if met == applied and total > outstanding:
            return "whole"
        if not met and total <= outstanding:
            return "rejects"
        lacks = f" It does not have {self._first_missing()} as that was applied." if 0 < met < applied else ""
        raise NeedsChoiceError(
            Code.NEEDS_CHOICE,
            f"It may be the rejects of {self._old}, or all of that file again. It has "
            f"{counted(total, 'record')}, {met:,} of them among the {applied:,} that were applied, and "
            f"{outstanding:,} {'is' if outstanding == 1 else 'are'} outstanding.{lacks} Nothing was applied.",
            "Say which it is, with --rejects or --whole.",
            "kind",
        )

    def _first_missing(self) -> str | None:
        found = self._run("first_missing")
        return f"record {found[0][1]} of file {found[0][0]} (line {found[0][2]})" if found else None

    def _require_applied_unchanged(self) -> None:
        if not self._work.request_type.sets and (missing := self._first_missing()):
            raise FtranError(
                Code.CANNOT_CORRECT,
                f"It is to be all of {self._old} again, but it changes or lacks {missing}, which was "
                "applied. A changed record would be applied on top of that one. Nothing was applied.",
                "Leave the applied records as they were, or send only the rejects. To change what was "
                "applied, send an adjustment, or undo the file first.",
            )

    def _require_open_records(self) -> None:
        for (number,) in self._run("not_open") if self._said.records and not self._is_repeat else ():
            raise NeedsChoiceError(
                Code.NEEDS_CHOICE,
                f"Record {number} of {self._old} is not outstanding, so nothing can replace it.",
                f"`ftran records {self._old.file_id} --status ERROR` lists those that are.",
                "records",
            )

    def _pair_as_told(self, *, with_new_rows: bool = False) -> None:
        if self._said.records:
            self._run("pair_as_told", with_new_rows=with_new_rows)

    def _pair_leftovers(self) -> None:
        ((rows, outstanding, closed),) = self._run("leftovers")
        if not rows or (self._kind == "whole" and self._said.records):
            return
        for (line,) in self._run("copied") if not self._said.records else ():
            raise NeedsChoiceError(
                Code.NEEDS_CHOICE,
                f"Several of its rows say that they fix row {line} of {self._old}. Nothing was applied.",
                "Take out the copies, and send any further rows as a new file.",
                "records",
            )
        if rows == (outstanding or closed) and not self._said.records:
            self._run("pair_leftovers", is_open=bool(outstanding))
        elif self._kind == "rejects" and rows > outstanding:
            raise NeedsChoiceError(
                Code.NEEDS_CHOICE,
                f"It has {counted(rows, 'row')} that no record of {self._old} is known to stand for, and "
                f"{outstanding:,} of those records {'is' if outstanding == 1 else 'are'} left to replace. "
                "Nothing was applied.",
                "Take out the rows that replace nothing, and send them as a new file.",
                "records",
            )
        elif outstanding:
            raise self._which_records(rows)

    def _require_no_second_reading(self) -> None:
        """A fix may rightly equal an earlier one. Or it may be that one, sent again."""
        if self._run("may_be_either"):
            raise self._which_records(1)

    def _which_records(self, rows: int) -> NeedsChoiceError:
        numbers = [str(number) for (number,) in self._run("outstanding", most=_SHOWN + 1)]
        listed = ", ".join(numbers[:_SHOWN]) + (" and more" if len(numbers) > _SHOWN else "")
        return NeedsChoiceError(
            Code.NEEDS_CHOICE,
            f"It has {counted(rows, 'row')} for which nothing shows the record of {self._old} to replace. "
            f"These are outstanding: {listed}. Nothing was applied.",
            f"Name them in the order of the rows: `ftran correct {self._old.file_id} FILE --record N`. "
            "Or leave in the rows that you do not fix, as they are.",
            "records",
        ).about(FaultKind.WHICH_ROWS, job=self._old.file_id)


def _hash(records: pl.DataFrame, parsed: dict[str, Parsed], fields: list[Field], name: str) -> pl.Expr:
    """Null for a key or an id that is empty."""
    if not fields and name != "digest":
        return pl.lit(None, pl.Int64)
    if name == "digest":
        return pl.lit(digests.of_records(records, parsed, fields).reinterpret(signed=True))
    return pl.lit(digests.of_ids(records, parsed, fields)[digests.ID].reinterpret(signed=True))
