"""Sorts records into the valid and the failed. Every record is one or the other."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import polars as pl
from msgspec import Struct

from ftran.config import toml
from ftran.config.request_type import RequestType
from ftran.config.type_spec import Child, Field, child_of, qualified, unqualified
from ftran.errors import RecordCode
from ftran.records import children, failures, json_text
from ftran.records.children import CHILD_NO, OWNER, count_of
from ftran.records.columns import CLEARED, FAULT, FAULT_FIELD, LINE, RECORD_NO, Layout, unfit
from ftran.records.rules import Rule, problem_of, rules_of, text_of, unchosen
from ftran.records.transform import CLEAR, ChildRows, Transform
from ftran.records.values import Parsed, aliased, spelling_of

FieldRules = Mapping[str, Sequence[Rule]]
FindUnknown = Callable[[str, pl.Series], pl.Series]
"""Given a field's name and distinct values, those that its `references` does not hold."""

_NOTHING = pl.lit(None, pl.String)
# Where a whole record is malformed, its cells may be shifted: what they break means nothing.
_IS_READABLE = pl.col(FAULT).is_null() | pl.col(FAULT_FIELD).is_not_null()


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


LookUp = Callable[[Mapping[str, Parsed], str | None], Mapping[str, LookedUp]]
"""Given the fields of some records, or of their children of that name, those that have a `lookup`."""


class Checked(Struct, frozen=True):
    valid: pl.DataFrame
    """RECORD_NO and the fields' canonical text, then CLEARED and `unfit` where those are required.

    Each kind of children is a list of the same, with LINE in place of RECORD_NO.
    """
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
                field.name: [
                    *rules_of(field),
                    *unchosen(field, request_type.services),
                    *requirements.always.get(field.name, ()),
                ]
                for field in request_type.every_field
            }
            for field in request_type.every_field:
                if field.type != "text":
                    spelling_of(field, request_type.file)

    def check(self, records: pl.DataFrame, find_unknown: FindUnknown, look_up: LookUp | None) -> Checked:
        """Without `look_up`, no record fails for a field that has a lookup."""
        parsed = self.transform.values(records)
        found = look_up(parsed, None) if look_up else {}
        parsed |= {name: one.parsed for name, one in found.items()}
        kinds = {one.name: self.transform.children(records, one.name, parsed) for one in self._type.children}
        counts = {name: children.counts(one.rows[OWNER], records.height) for name, one in kinds.items()}
        marks = records[[RECORD_NO, FAULT, FAULT_FIELD]]
        marks = marks.hstack([column.alias(count_of(name)) for name, column in counts.items()])
        values, failed = self._checked(marks, parsed, found, find_unknown, None)
        for child in self._type.children:
            lists, causes = self._of_children(child, kinds[child.name], marks, parsed, find_unknown, look_up)
            values = values.with_columns(lists.alias(child.name))
            miscounted = children.miscounted(marks.filter(_IS_READABLE), child)
            failed = failures.joined([failed, causes, miscounted])
        for child in self._type.children:
            wrong = self._missummed(child, kinds[child.name], values, failed, has_lookups=bool(look_up))
            failed = failures.joined([failed, *wrong])
        return Checked(failures.without(values, failed), failed)

    def looked_up(self, records: pl.DataFrame, look_up: LookUp) -> Mapping[str, LookedUp]:
        """What each record finds now. For its children, that is a list."""
        parsed = self.transform.values(records)
        found = dict(look_up(parsed, None))
        parsed |= {name: one.parsed for name, one in found.items()}
        for child in (child for child in self._type.children if child.looked_up_fields):
            rows = self.transform.children(records, child.name, parsed)
            for name, one in look_up(self._beside(child, rows, parsed), child.name).items():
                texts, counts = (
                    children.lists(column, rows.rows[OWNER], records.height)
                    for column in (one.parsed.text, one.rows)
                )
                found[name] = LookedUp(Parsed(texts, texts), counts)
        return found

    def _checked(
        self,
        marks: pl.DataFrame,
        parsed: dict[str, Parsed],
        found: Mapping[str, LookedUp],
        find_unknown: FindUnknown,
        each: str | None,
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The values of all the records, or of their children of that name, and the causes of the failed."""
        fields = [field for field in self._type.every_field if child_of(field.name) == each]
        frame = self._frame(marks, parsed).hstack([one.rows.alias(_rows_of(n)) for n, one in found.items()])
        with_nul = _with_nul(frame, [field.name for field in fields if field.type == "text"])
        rules = {
            field.name: [
                *_of_lookup(field),
                *_of_reading(field, parsed[field.name], with_nul),
                *self._rules[field.name],
                *self._of_reference(field.name, parsed[field.name], find_unknown),
            ]
            for field in fields
            if found or not field.lookup
        }
        broken = frame.select(
            pl.col(FAULT).is_not_null(),
            *aliased({name: _any_broken(of_field) for name, of_field in rules.items() if of_field}),
        )
        cleared = [CLEARED] if self._requirements.clearable else []
        values = frame[[RECORD_NO, *(field.name for field in fields), *cleared]]
        if unfits := {unfit(number): self._first_cause(rules) for number, rules in self._when(each).items()}:
            values = values.hstack(frame.with_columns(**unfits)[list(unfits)])
        if not any(column.any() for column in broken):
            return values, failures.NONE
        bad = broken.select(pl.any_horizontal(pl.all()).fill_null(False)).to_series()
        at_fault = {name: rules[name] for name in broken.columns[1:] if broken[name].any()}
        if each:
            bad &= (
                marks.with_columns(bad=bad).select(children.is_among_first(pl.col("bad"), OWNER)).to_series()
            )
        return values, self._causes(frame.filter(bad), at_fault)

    def _when(self, each: str | None) -> dict[int, FieldRules]:
        services = self._type.services
        return {no: rules for no, rules in self._requirements.when.items() if services[no - 1].each == each}

    def _of_children(
        self,
        child: Child,
        kind: ChildRows,
        of_records: pl.DataFrame,
        own: dict[str, Parsed],
        find_unknown: FindUnknown,
        look_up: LookUp | None,
    ) -> tuple[pl.Series, pl.DataFrame]:
        """Each record's list, and the causes that its children give it."""
        parsed, rows = self._beside(child, kind, own), kind.rows
        found = look_up(parsed, child.name) if look_up else {}
        parsed |= {name: one.parsed for name, one in found.items()}
        # Until their causes are found, the children go by their own numbers.
        marks = rows.with_row_index(RECORD_NO).cast({RECORD_NO: pl.Int64})
        marks = marks.with_columns(_NOTHING.alias(FAULT), _NOTHING.alias(FAULT_FIELD))
        values, causes = self._checked(marks, parsed, found, find_unknown, child.name)
        values = values.drop(RECORD_NO).rename(unqualified).with_columns(rows[LINE])
        lists = children.lists(values.to_struct(), rows[OWNER], of_records.height)
        if causes.is_empty():
            return lists, causes
        causes = causes.sort(RECORD_NO, maintain_order=True)
        at = rows[causes[RECORD_NO]]
        owners = of_records[at[OWNER]]
        place = children.place(pl.lit(at[CHILD_NO]), pl.lit(at[LINE]))
        causes = causes.with_columns(owners[RECORD_NO], pl.col("message") + place)
        # The reader's fault may be a child's, whose values are then missing or shifted.
        return lists, causes.filter(owners[FAULT].is_null())

    def _beside(self, child: Child, kind: ChildRows, own: dict[str, Parsed]) -> dict[str, Parsed]:
        needed = {name for field in child.qualified_fields for name in field.named_fields}
        needed.update(*self._when(child.name).values())
        return kind.beside(child.name, {name: own[name] for name in needed & own.keys()})

    def _missummed(
        self, child: Child, kind: ChildRows, values: pl.DataFrame, failed: pl.DataFrame, *, has_lookups: bool
    ) -> Iterator[pl.DataFrame]:
        """The sum of a record that has failed already may lack the very value at fault."""
        for part, whole in child.sums.items():
            fields = self._type.field(qualified(child.name, part)), self._type.field(whole)
            if has_lookups or not any(field.lookup for field in fields):
                found = children.exploded(values, child.name)[fields[0].name] if fields[0].lookup else None
                parts = kind.parsed[part].value if found is None else found
                yield failures.without(children.missummed(values, parts, kind.rows[OWNER], *fields), failed)

    def _frame(self, marks: pl.DataFrame, parsed: dict[str, Parsed]) -> pl.DataFrame:
        columns = marks.to_dict()
        for name, one in parsed.items():
            columns |= {name: one.value, text_of(name): one.text}
            if one.problem is not None:
                columns[problem_of(name)] = one.problem
        frame = pl.DataFrame(columns)
        if not self._requirements.clearable:
            return frame
        said = [
            pl.when(pl.col(text_of(name)).is_in(CLEAR)).then(pl.lit(f",{name},"))
            for name in self._requirements.clearable
            if name in parsed and parsed[name].cleared
        ]
        cleared = pl.concat_str(said, ignore_nulls=True) if said else pl.lit(None, pl.String)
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
        found = [
            bad.lazy()
            .filter(_IS_READABLE & pl.col(FAULT_FIELD).ne_missing(name) & _any_broken(of_field))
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


def _with_nul(frame: pl.DataFrame, names: list[str]) -> set[str]:
    # One search through all a field's values takes a third of the time of one in each.
    found = frame.select(pl.col(names).str.join().str.contains("\0", literal=True))
    return {column.name for column in found if column.item()}


def _of_reading(field: Field, parsed: Parsed, with_nul: Collection[str]) -> list[Rule]:
    name, rules = field.name, []
    if parsed.problem is not None:
        problem = pl.col(problem_of(name))
        rules.append(Rule(RecordCode.INVALID_VALUE, problem.is_not_null(), problem))
    if name in with_nul:
        has_nul = pl.col(name).str.contains("\0", literal=True)
        rules.append(Rule(RecordCode.INVALID_VALUE, has_nul, "holds a NUL character, which cannot be stored"))
    return rules
