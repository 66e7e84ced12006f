"""A table's rows against a CSV file of them. PostgreSQL reads and writes it, so types are kept."""

import codecs
import csv
from collections import Counter
from collections.abc import Sequence

import psycopg
from psycopg import sql

from ftran.config.toml import nearest
from ftran.errors import Code, FtranError
from ftran.store.database import Connection

Row = tuple[str | None, ...]

_TABLES = """
SELECT CASE WHEN n.nspname = 'public' THEN c.relname ELSE n.nspname || '.' || c.relname END,
       n.nspname, c.relname, c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname <> 'ftran'
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
 WHERE c.relkind IN ('r', 'p', 'v', 'm') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'"""
_COLUMNS = """
SELECT a.attname, coalesce(a.attnum = ANY(i.indkey), false),
       coalesce(pg_get_expr(d.adbin, d.adrelid) ~* 'now\\(|current_(date|time)|localtime', false)
  FROM pg_attribute a
  LEFT JOIN pg_index i ON i.indrelid = a.attrelid AND i.indisprimary
  LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
 WHERE a.attrelid = %s::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""


class CaseTable:
    def __init__(self, connection: Connection, name: str, identifier: sql.Composable) -> None:
        self._connection, self.name, self._identifier = connection, name, identifier
        found = connection.execute(_COLUMNS, [identifier.as_string(connection)]).fetchall()
        self.columns: list[str] = [column for column, _, _ in found]
        self._key = [column for column, is_key, _ in found if is_key]
        self.from_the_clock = {column for column, _, is_dated in found if is_dated}

    @classmethod
    def named(cls, connection: Connection, name: str) -> "CaseTable":
        known = {own: sql.Identifier(*parts) for own, *parts, _ in connection.execute(_TABLES)}
        if not (identifier := known.get(name) or known.get(name.removeprefix("public."))):
            message = f"rows/{name}.csv names no table or view that the set-up SQL makes."
            raise FtranError(Code.INVALID_CONFIG, message, nearest(name, known))
        return cls(connection, name, identifier)

    @classmethod
    def every(cls, connection: Connection) -> list["CaseTable"]:
        found = connection.execute(_TABLES).fetchall()
        return [cls(connection, name, sql.Identifier(*parts)) for name, *parts, is_users in found if is_users]

    def rows(self, columns: Sequence[str]) -> list[Row]:
        return self._rows_of(self._identifier, columns)

    def as_csv(self, columns: Sequence[str]) -> bytes:
        """By its key, or else by all values, so that a change of one row changes one line."""
        order = _listed(self._key) if self._has_key_in(columns) else _listed(columns, "::text")
        query = sql.SQL("COPY (SELECT {} FROM {} ORDER BY {}) TO STDOUT (FORMAT csv, HEADER)")
        with self._connection.cursor().copy(query.format(_listed(columns), self._identifier, order)) as copy:
            return b"".join(copy)

    def columns_in(self, content: bytes) -> list[str]:
        names = next(csv.reader([_first_line(content)], delimiter=self._delimiter_of(content)))
        if not names:
            raise self._mistake("is empty", "`ftran test --update` fills it.")
        loosely = {column.casefold(): column for column in self.columns}
        columns = [
            name if name in self.columns else loosely.get(name.strip().casefold(), name) for name in names
        ]
        for column in (column for column in columns if column not in self.columns):
            raise self._mistake(f"names {column!r}, which is no column", nearest(column, self.columns))
        return columns

    def _delimiter_of(self, content: bytes) -> str:
        """A spreadsheet may have saved it with another."""
        unused = (mark for mark in ";\t" if not any(mark in column for column in self.columns))
        return next((mark for mark in unused if mark in _first_line(content)), ",")

    def differences(self, content: bytes) -> list[str]:
        """In the columns that the file names, in any order of rows."""
        columns = self.columns_in(content)
        expected, actual = Counter(self._read(content, columns)), Counter(self.rows(columns))
        missing, extra = [*(expected - actual).elements()], [*(actual - expected).elements()]
        key = self._key if self._has_key_in(columns) else columns[:1]

        def key_of(row: Row) -> Row:
            return tuple(row[columns.index(column)] for column in key)

        lines, counts = [], Counter(map(key_of, missing))
        counterparts: dict[Row, list[Row]] = {}
        for row in extra:
            counterparts.setdefault(key_of(row), []).append(row)
        for row in missing:
            if counts[key_of(row)] == 1 and len(counterparts.get(key_of(row), ())) == 1:
                values = zip(columns, counterparts.pop(key_of(row))[0], row, strict=True)
                changes = [f"{name} is {_shown(a)}, expected {_shown(b)}" for name, a, b in values if a != b]
                lines.append(f"{self.name}, {_row_text(key, key_of(row))}: {'; '.join(changes)}")
            else:
                lines.append(f"{self.name} lacks the row {_row_text(columns, row)}")
        unexpected = (row for rows in counterparts.values() for row in rows)
        return lines + [f"{self.name} has the extra row {_row_text(columns, row)}" for row in unexpected]

    def _has_key_in(self, columns: Sequence[str]) -> bool:
        return bool(self._key) and {*self._key} <= {*columns}

    def _read(self, content: bytes, columns: Sequence[str]) -> list[Row]:
        connection, table = self._connection, sql.Identifier("pg_temp", "ftran_expected")
        make = sql.SQL("CREATE TABLE {} AS SELECT {} FROM {} WITH NO DATA")
        load = sql.SQL("COPY {} FROM STDIN (FORMAT csv, HEADER, DELIMITER {})")
        # With one column, an empty line is a null.
        content = content.rstrip(b"\r\n") if len(columns) > 1 else content
        try:
            with connection.transaction(force_rollback=True):
                connection.execute(make.format(table, _listed(columns), self._identifier))
                connection.execute("SET LOCAL DateStyle = 'ISO, YMD'")  # Or 03/04/2026 would be March.
                with connection.cursor().copy(load.format(table, self._delimiter_of(content))) as copy:
                    copy.write(content.removeprefix(codecs.BOM_UTF8))
                return self._rows_of(table, columns)
        except (psycopg.DataError, psycopg.IntegrityError, psycopg.ProgrammingError) as error:
            place = (error.diag.context or "").removeprefix("COPY ftran_expected").partition(":")[0]
            problem = f"cannot be read{place}: {error.diag.message_primary}"
            raise self._mistake(
                problem, "Save it as UTF-8, with values as `ftran test --update` writes them."
            ) from None

    def _rows_of(self, table: sql.Composable, columns: Sequence[str]) -> list[Row]:
        query = sql.SQL("SELECT {} FROM {}").format(_listed(columns, "::text"), table)
        return self._connection.execute(query).fetchall()

    def _mistake(self, problem: str, hint: str) -> FtranError:
        return FtranError(Code.INVALID_CONFIG, f"rows/{self.name}.csv {problem}.", hint)


def _first_line(content: bytes) -> str:
    return next(iter(content.decode("utf-8-sig", "replace").splitlines()), "")


def _listed(columns: Sequence[str], cast: str = "") -> sql.Composable:
    return sql.SQL(", ").join(sql.Identifier(column) + sql.SQL(cast) for column in columns)


def _shown(value: str | None) -> str:
    return "null" if value is None else f"'{value}'"


def _row_text(columns: Sequence[str], row: Row) -> str:
    return ", ".join(f"{column} {_shown(value)}" for column, value in zip(columns, row, strict=True))
