"""Sorts records into the valid and the failed. Every record is one or the other."""

from collections.abc import Callable, Collection, Mapping, Sequence

import polars as pl
from msgspec import Struct

from ftran.config import toml
from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field
from ftran.errors import RecordCode
from ftran.records import failures, json_text
from ftran.records.columns import CLEARED, FAULT, FAULT_FIELD, RECORD_NO, Layout, unfit
from ftran.records.rules import Rule, problem_of, rules_of, text_of
from ftran.records.transform import CLEAR, Transform
from ftran.records.values import Parsed, aliased, spelling_of

FieldRules = Mapping[str, Sequence[Rule]]
FindUnknown = Callable[[str, pl.Series], pl.Series]
"""Given a field's name and distinct values, those that its `references` does not hold."""

_NOTHING = pl.lit(None, pl.String)


class Requirements(Struct, frozen=True):
    """What the services ask of the fields."""

    always: FieldRules
    when: Mapping[int, FieldRules]
    """For each service with a `when`, what it asks only of the records that it takes."""
    clearable: Collection[str]
    references: Collection[str]
    """The fields whose `references` can be looked up before any service has run."""


NO_REQUIREMENTS = Requirements({}, {}, (), ())


class LookedUp(Struct, frozen=True):
    parsed: Parsed
    rows: pl.Series
    """How many rows each record matches."""


LookUp = Callable[[Mapping[str, Parsed]], Mapping[str, LookedUp]]
"""Given the fields of some records, those that have a `lookup`."""


class Checked(Struct, frozen=True):
    valid: pl.DataFrame
    """RECORD_NO and the fields' canonical text, then CLEARED and `unfit` where those are required."""
    failed: pl.DataFrame


class Validator:
    def __init__(
        self,
        request_type: RequestType,
        layout: Layout,
        constants: Mapping[str, str | None],
        requirements: Requirements,
    ) -> None:
        self._type = request_type
        self._requirements = requirements
        with toml.naming(request_type.file_name):
            self.transform = Transform(request_type, layout, constants, requirements.clearable)
            self._rules = {
                field.name: [*rules_of(field), *requirements.always.get(field.name, ())]
                for field in request_type.fields
            }
            for field in request_type.fields:
                if field.type != "text":
                    spelling_of(field, request_type.file)

    def check(self, records: pl.DataFrame, find_unknown: FindUnknown, look_up: LookUp | None) -> Checked:
        """Without `look_up`, no record fails for a field that has a lookup."""
        parsed = self.transform.values(records)
        found = look_up(parsed) if look_up else {}
        parsed |= {name: one.parsed for name, one in found.items()}
        frame = self._frame(records, parsed).hstack([one.rows.alias(_rows_of(n)) for n, one in found.items()])
        rules = {
            name: [
                *_of_lookup(self._type.field(name)),
                *_of_reading(self._type.field(name), parsed[name]),
                *rules,
                *self._of_reference(name, parsed[name], find_unknown),
            ]
            for name, rules in self._rules.items()
            if look_up or not self._type.field(name).lookup
        }
        broken = frame.select(
            pl.col(FAULT).is_not_null(),
            *aliased({name: _any_broken(of_field) for name, of_field in rules.items() if of_field}),
        )
        bad = broken.select(pl.any_horizontal(pl.all()).fill_null(False)).to_series()
        kept = [
            pl.col(RECORD_NO, *parsed),
            *([pl.col(CLEARED)] if self._requirements.clearable else []),
            *(
                self._first_cause(of_fields).alias(unfit(number))
                for number, of_fields in self._requirements.when.items()
            ),
        ]
        if not bad.any():
            return Checked(frame.select(kept), failures.NONE)
        at_fault = {name: rules[name] for name in broken.columns[1:] if broken[name].any()}
        return Checked(frame.select(kept).filter(~bad), self._causes(frame.filter(bad), at_fault))

    def _frame(self, records: pl.DataFrame, parsed: dict[str, Parsed]) -> pl.DataFrame:
        columns = {name: records[name] for name in (RECORD_NO, FAULT, FAULT_FIELD)}
        for name, one in parsed.items():
            columns |= {name: one.value, text_of(name): one.text}
            if one.problem is not None:
                columns[problem_of(name)] = one.problem
        frame = pl.DataFrame(columns)
        if not self._requirements.clearable:
            return frame
        marks = [
            pl.when(pl.col(text_of(name)).is_in(CLEAR)).then(pl.lit(f",{name},"))
            for name in self._requirements.clearable
            if parsed[name].cleared
        ]
        cleared = pl.concat_str(marks, ignore_nulls=True) if marks else pl.lit(None, pl.String)
        return frame.with_columns(cleared.alias(CLEARED))

    def _of_reference(self, name: str, parsed: Parsed, find_unknown: FindUnknown) -> list[Rule]:
        if name not in self._requirements.references:
            return []
        values = parsed.value.drop_nulls().unique()
        unknown = find_unknown(name, values.filter(~values.str.contains("\0", literal=True)))
        message = f"is not {self._type.field(name).referent}"
        return [Rule(RecordCode.UNKNOWN_REFERENCE, pl.col(name).is_in(unknown.implode()), message)]

    def _causes(self, bad: pl.DataFrame, rules: FieldRules) -> pl.DataFrame:
        """The reader's fault, and the first broken rule of each field."""
        # Where a whole record is malformed, its cells may be shifted: what they break means nothing.
        readable = pl.col(FAULT).is_null() | pl.col(FAULT_FIELD).is_not_null()
        found = [
            bad.lazy()
            .filter(readable & pl.col(FAULT_FIELD).ne_missing(name) & _any_broken(of_field))
            .select(RECORD_NO, **self._cause(name, of_field))
            for name, of_field in rules.items()
        ]
        return failures.joined([failures.malformed(bad), *pl.collect_all(found)])

    def _cause(self, name: str, rules: Sequence[Rule]) -> dict[str, pl.Expr]:
        def first(parts: list[str | pl.Expr]) -> pl.Expr:
            return pl.coalesce(
                pl.when(rule.broken).then(failures.as_expression(part))
                for rule, part in zip(rules, parts, strict=True)
            )

        return {
            "field": pl.lit(name),
            "code": first([rule.code.value for rule in rules]),
            "message": first([rule.message for rule in rules]),
            "value": self._shown(name),
            "detail": _NOTHING,
        }

    def _shown(self, name: str) -> pl.Expr:
        return pl.col(text_of(name)) if self._type.field(name).may_be_quoted else _NOTHING

    def _first_cause(self, rules: FieldRules) -> pl.Expr:
        """As JSON. Most records may have one, so a rule's own words are escaped once, and not for each."""

        def cause(name: str, rule: Rule) -> pl.Expr:
            words = {"field": name, "code": rule.code.value, "message": rule.message}
            members = {key: failures.as_expression(part) for key, part in words.items()}
            return json_text.object_of(members | {"value": self._shown(name)})

        return pl.coalesce(
            pl.when(rule.broken).then(cause(name, rule))
            for name, of_field in rules.items()
            for rule in of_field
        )


def _any_broken(rules: Sequence[Rule]) -> pl.Expr:
    return pl.any_horizontal(rule.broken for rule in rules)


def _rows_of(name: str) -> str:
    return f"#rows {name}"


def _of_lookup(field: Field) -> list[Rule]:
    if not field.lookup:
        return []
    rows = pl.col(_rows_of(field.name))
    matched = f"of {field.lookup.table} for its {' and '.join(dict.fromkeys(field.lookup.match.values()))}"
    rules = [Rule(RecordCode.SEVERAL_MATCHES, rows > 1, f"finds several rows {matched}")]
    if field.required and field.default is None:
        rules.append(Rule(RecordCode.UNKNOWN_REFERENCE, rows == 0, f"finds no row {matched}"))
    return rules


def _of_reading(field: Field, parsed: Parsed) -> list[Rule]:
    name, rules = field.name, []
    if parsed.problem is not None:
        problem = pl.col(problem_of(name))
        rules.append(Rule(RecordCode.INVALID_VALUE, problem.is_not_null(), problem))
    # One search through all the values takes a third of the time of one in each.
    if field.type == "text" and parsed.value.str.join().str.contains("\0", literal=True).item():
        has_nul = pl.col(name).str.contains("\0", literal=True)
        rules.append(Rule(RecordCode.INVALID_VALUE, has_nul, "holds a NUL character, which cannot be stored"))
    return rules
