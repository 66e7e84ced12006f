"""From a record's cells to its fields: `source`, then the `transform` function, then `expr`."""

import importlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, NamedTuple

import msgspec
import polars as pl
from polars.exceptions import PanicException

from ftran.config.request_type import RequestType
from ftran.config.type_spec import (
    CHILD_NO,
    PAYLOAD,
    Child,
    Field,
    FileFormat,
    child_of,
    qualified,
    unqualified,
)
from ftran.errors import Code, FtranError
from ftran.records import children, expressions, json_text
from ftran.records.children import OWNER
from ftran.records.columns import FORMULAS, LINE, LOOKED_UP, TEXT, Layout, Place, cell, without
from ftran.records.numbers import significant
from ftran.records.values import Parsed, aliased, chosen, configured, parse, plain, trimmed, unwrapped

CLEAR = ["".join(letters) for letters in product("#", "Cc", "Ll", "Ee", "Aa", "Rr")]

CRASHES = (Exception, SystemExit, PanicException)
"""A sys.exit() that got through would end the run with the function's exit code, perhaps 0."""


_SCHEMA_ERRORS = (
    pl.exceptions.ColumnNotFoundError,
    pl.exceptions.InvalidOperationError,
    pl.exceptions.SchemaError,
)


class ChildRows(NamedTuple):
    rows: pl.DataFrame
    """OWNER, CHILD_NO and LINE, for each child."""
    parsed: dict[str, Parsed]

    def beside(self, name: str, own: Mapping[str, Parsed]) -> dict[str, Parsed]:
        """The children's number and fields by their qualified names, with these fields of their records."""
        owners, number = self.rows[OWNER], self.rows[children.CHILD_NO].cast(pl.String)
        around = {key: Parsed(one.text.gather(owners), one.value.gather(owners)) for key, one in own.items()}
        parsed = {CHILD_NO: Parsed(number, number), **self.parsed}
        return around | {qualified(name, key): one for key, one in parsed.items()}


class Transform:
    def __init__(
        self,
        request_type: RequestType,
        layout: Layout,
        constants: Mapping[str, str | None],
        clearable: Collection[str] = (),
    ) -> None:
        """In a `clearable` field, #CLEAR is the text of a null value."""
        self._type = request_type
        self._file = msgspec.structs.replace(request_type.file, delimiter=layout.dialect.get("delimiter"))
        self._layout = layout
        self._constants = constants
        self._clearable = clearable
        self._defaults = {
            field.name: configured(field.default, field, "default")
            for field in request_type.fields
            if field.default is not None
        }

    @property
    def request_type(self) -> RequestType:
        return self._type

    @property
    def width(self) -> int:
        return len(self._type.fields)

    def values(self, records: pl.DataFrame, names: Iterable[str] | None = None) -> dict[str, Parsed]:
        """The named fields, or all the record's own. The name of some children gives what compares them."""
        wanted = [field.name for field in self._type.fields] if names is None else list(names)
        kinds = {child.name: child for child in self._type.children if child.name in wanted}
        parsed = self._values(records, [name for name in wanted if name not in kinds], {})
        for name, child in kinds.items():
            rows, of_children = self.children(records, name, parsed)
            parsed[name] = children.compared(child, of_children, rows[OWNER], records.height)
        return {name: parsed[name] for name in wanted}

    def children(
        self, records: pl.DataFrame, name: str, own: Mapping[str, Parsed] | None = None
    ) -> ChildRows:
        """The records' children of one kind. `own` are fields of the records that are at hand already."""
        child, own = self._type.child(name), dict(own or {})
        transform, around = self._of_child(child)
        rows = children.unpacked(self._packed(records, name), len(child.located_fields))
        own |= self._values(records, [one for one in around if one not in (*own, CHILD_NO)], {})
        numbers = rows[children.CHILD_NO]
        values = (
            numbers.cast(pl.String) if one == CHILD_NO else own[one].value[rows[OWNER]] for one in around
        )
        given = {one: Parsed(value, value) for one, value in zip(around, values, strict=True)}
        if child.looked_up_fields and LOOKED_UP in records.columns:
            kept = records[LOOKED_UP].str.json_decode(pl.Struct({name: pl.String})).struct.field(name)
            kept_rows = children.unpacked(kept, 1).select(OWNER, children.CHILD_NO, **{LOOKED_UP: cell(0)})
            rows = rows.join(kept_rows, [OWNER, children.CHILD_NO], how="left", maintain_order="left")
        parsed = transform._values(rows, [field.name for field in child.fields], given)
        return ChildRows(rows.select(OWNER, children.CHILD_NO, LINE), parsed)

    def child_cells(self, records: pl.DataFrame) -> int:
        """How many cells the records' children have in all."""
        columns = (self._packed(records, child.name) for child in self._type.children)
        return sum(map(children.count_cells, columns))

    def _packed(self, records: pl.DataFrame, name: str) -> pl.Series:
        place = self._layout.places.get(name)
        return records[cell(place.cell)] if place else pl.Series(dtype=pl.String).clear(records.height)

    def _of_child(self, child: Child) -> tuple["Transform", list[str]]:
        """One for its rows, and the names of the record's fields that it needs."""
        flat = self._type.type_of(child)
        places = {field.name: Place(index) for index, field in enumerate(child.located_fields)}
        clearable = [unqualified(name) for name in self._clearable if child_of(name) == child.name]
        transform = Transform(flat, Layout(places=places, dialect=self._layout.dialect), {}, clearable)
        return transform, [field.name for field in flat.fields[: -len(child.fields)]]

    def _values(
        self, records: pl.DataFrame, wanted: list[str], given: dict[str, Parsed]
    ) -> dict[str, Parsed]:
        """The first release kept a cell ="007" whole. Unless the type took it apart, it reads as today."""
        parsed = self._of_cells(records, wanted, given)
        if self._layout.dialect.get(FORMULAS) != "kept" or self._file.quote_mark != '"':
            return parsed
        wrapped = {name: one.text.str.contains(r'=\\?"').fill_null(False) for name, one in parsed.items()}
        if not any(rows.any() for rows in wrapped.values()):
            return parsed
        today = self._of_cells(records.with_columns(unwrapped(pl.col("^#[0-9]+$"))), wanted, given)
        return {name: chosen(wrapped[name], today[name], one) for name, one in parsed.items()}

    def _of_cells(
        self, records: pl.DataFrame, wanted: list[str], given: dict[str, Parsed]
    ) -> dict[str, Parsed]:
        fields = [field for field in self._type.fields if field.name not in given]
        if not wanted:
            return {}
        if not self._type.transform:
            fields = _needed_for(wanted, fields)
        records = records if self._type.whole else without(records, TEXT)
        texts = records.with_columns(self._text(field).alias(field.name) for field in fields)
        texts = self._by_function(texts) if self._type.transform else texts
        parsed = dict(given)
        for field in fields:
            if field.lookup:
                parsed[field.name] = _as_applied(records, field)
            elif field.expr:
                parsed[field.name] = self._by_expression(field, field.expr, texts, parsed)
            else:
                parsed[field.name] = self._parse(texts[field.name], field)
        return {name: parsed[name] for name in wanted}

    def _text(self, field: Field) -> pl.Expr:
        if self._type.whole and field.name == PAYLOAD:
            return self._payload()
        nulls = field.nulls_in(self._type.file)
        if place := self._layout.places.get(field.name):
            return _text_at(place, nulls)
        return trimmed(pl.lit(self._constants.get(field.name), pl.String), nulls)

    def _payload(self) -> pl.Expr:
        if self._type.file.tabular and self._layout.columns:
            return json_text.object_of(self._named_cells())
        return pl.col(cell(0) if self._type.file.format == "fixed" else TEXT)

    def _named_cells(self) -> dict[str, pl.Expr]:
        cells: dict[str, pl.Expr] = {}
        for index, name in enumerate(self._layout.columns[: -len(self._type.children) or None]):
            cells[name if name and name not in cells else f"{name}{index + 1}"] = trimmed(pl.col(cell(index)))
        return cells

    def _by_function(self, texts: pl.DataFrame) -> pl.DataFrame:
        name = str(self._type.transform)
        fields = [field.name for field in self._type.fields]
        others = {column: text for column, text in self._named_cells().items() if column not in fields}
        with _calling(name):
            made = load_function(name)(texts.select(*fields, *aliased(others)))
        if (
            not isinstance(made, pl.DataFrame)
            or made.height != texts.height
            or set(fields) - set(made.columns)
        ):
            raise FtranError(
                Code.SETUP_FAULT,
                f"{name} must return a DataFrame with a row for each record and a column for each field.",
                "Use frame.with_columns(...), and do not filter or sort.",
            )
        return pl.DataFrame([_exact(made[field], f"{name} gives {field}") for field in fields])

    def _by_expression(self, field: Field, sql: str, texts: pl.DataFrame, above: dict[str, Parsed]) -> Parsed:
        """It sees the fields above it as typed values, and itself and the rest as text."""
        try:
            expression = pl.sql_expr(sql)
            used = list(dict.fromkeys(expression.meta.root_names()))
            typed = [self._type.field(name) for name in used if name in above]
            inputs = texts.with_columns(above[one.name].value.alias(one.name) for one in typed)
            made = expressions.evaluate(expression, inputs, typed, divides="/" in sql)
        except (pl.exceptions.SQLSyntaxError, pl.exceptions.SQLInterfaceError, *_SCHEMA_ERRORS) as error:
            raise _wrong_expression(field, error) from None
        parsed = self._parse(_exact(made[expressions.MADE], f"the expr of {field.name} gives it"), field)
        if made[expressions.PROBLEM].null_count() == made.height:
            return parsed
        problem = made.select(pl.coalesce(expressions.PROBLEM, pl.lit(parsed.problem, pl.String))).to_series()
        # `sensitive = false` vouches for the result alone. What it is made from may be a secret.
        given = texts[field.name].set(problem.is_null() | (field.sensitive is False), None)
        return Parsed(
            parsed.text.fill_null(given),
            parsed.value,
            problem,
            parsed.cleared,
        )

    def _parse(self, made: pl.Series, field: Field) -> Parsed:
        file = self._file
        if made.dtype != pl.String:
            # A number or a date that was computed has none of the sender's marks or formats.
            file, field, made = FileFormat(decimal_mark="."), plain(field), _as_text(made)
        elif field.expr or self._type.transform:
            made = pl.select(trimmed(pl.lit(made))).to_series()
        made = made.alias(field.name)
        cleared = field.name in self._clearable and _says_clear(made)
        parsed = parse(made.replace(CLEAR, None) if cleared else made, field, file)
        value = parsed.value
        if field.name in self._defaults:
            value = value.set(made.is_null(), self._defaults[field.name])
        return Parsed(made, value, parsed.problem, cleared)


class BlockTransform(Transform):
    """For one block of records, whose fields several readers ask for. Each field is worked out once."""

    @cached_property
    def _known(self) -> dict[str, Parsed]:
        return {}

    def values(self, records: pl.DataFrame, names: Iterable[str] | None = None) -> dict[str, Parsed]:
        wanted = [field.name for field in self._type.fields] if names is None else list(names)
        if unknown := [name for name in wanted if name not in self._known]:
            self._known.update(super().values(records, unknown))
        return {name: self._known[name] for name in wanted}


@lru_cache(maxsize=4096)
def _text_at(place: Place, nulls: tuple[str, ...]) -> pl.Expr:
    text = pl.col(cell(place.cell))
    return trimmed(text if place.length is None else text.str.slice(place.start, place.length), nulls)


def _says_clear(texts: pl.Series) -> bool:
    """Comparing needs no query, and nearly always leaves nothing to ask about."""
    near = texts.filter((texts >= min(CLEAR)) & (texts <= max(CLEAR)))
    return not near.is_empty() and near.is_in(CLEAR).any()


def _as_applied(records: pl.DataFrame, field: Field) -> Parsed:
    """What a lookup gave. It is null for a record that has not been applied."""
    kept = records.get_column(LOOKED_UP, default=pl.Series(dtype=pl.String).clear(records.height))
    texts = kept.str.json_decode(pl.Struct({field.name: pl.String})).struct.field(field.name)
    return parse(texts, plain(field), FileFormat(decimal_mark="."))


def _needed_for(wanted: list[str], fields: list[Field]) -> list[Field]:
    """The wanted fields, and those that their expressions may name, directly or not."""
    expressions_by_name = {field.name: field.expr for field in fields if field.expr}
    needed, waiting = set(), list(wanted)
    while waiting:
        needed.add(name := waiting.pop())
        waiting += re.findall(r"\w+", expressions_by_name.pop(name, ""))
    return [field for field in fields if field.name in needed]


def _wrong_expression(field: Field, error: Exception) -> FtranError:
    return FtranError(
        Code.SETUP_FAULT,
        f"The expr of {field.name} does not work: {str(error).splitlines()[0]}",
        "It is polars SQL. The fields above it are typed; its own value and those below it are text.",
    )


def _exact(made: pl.Series, what: str) -> pl.Series:
    if made.dtype.is_float() or made.dtype.is_nested():
        raise FtranError(
            Code.SETUP_FAULT,
            f"{what} as {made.dtype}, which cannot be kept exactly.",
            "Give text, an integer, a decimal, a date, a timestamp or a boolean. "
            "To divide integers, write 100.0 or CAST one to DECIMAL.",
        )
    return made


def _as_text(made: pl.Series) -> pl.Series:
    text = made.cast(pl.String)
    return pl.select(significant(pl.lit(text))).to_series() if made.dtype.is_decimal() else text


def load_function(name: str) -> Callable[..., Any]:
    """A Python function that a request type names, as module:function."""
    module, _, attribute = name.partition(":")
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), attribute)
    except CRASHES as error:
        raise FtranError(
            Code.SETUP_FAULT,
            f"Cannot load {name}: {type(error).__name__}: {error}.",
            "Put the module in the home, or install its package beside ftran.",
        ) from error
    return function


@contextmanager
def _calling(name: str) -> Iterator[None]:
    """Report a crash in a user's function as a fault of the set-up: it is no record's error."""
    try:
        yield
    except FtranError:
        raise
    except CRASHES as error:
        raise crashed(name, error) from error


def crashed(name: str, error: BaseException) -> FtranError:
    place = ""
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_globals.get("__name__") == name.partition(":")[0]:
            place = f" at line {trace.tb_lineno}"
        trace = trace.tb_next
    return FtranError(
        Code.SETUP_FAULT,
        f"{name} raised {type(error).__name__}{place}.",
        "Correct the function, and run the same command again.",
        values=str(error),
    )
