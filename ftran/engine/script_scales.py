"""Fails a decimal that a script would hand, as it is, to a column that rounds it."""

import re
from collections import defaultdict
from dataclasses import replace

import msgspec

from ftran.config.type_spec import child_of, unqualified
from ftran.records.column_rules import fit_rules
from ftran.secrecy import source_text
from ftran.secrecy.flow import Catalog, Lineage
from ftran.services.plan import Plan
from ftran.store import catalog
from ftran.store.catalog import Capacity
from ftran.store.database import Connection
from ftran.store.frames import quote_name

# A script that rounds anywhere has its own idea of a value's places.
_ROUNDING = {"round", "trunc", "floor", "ceil", "ceiling", "numeric", "decimal"}
_KEEP_PLACES = {"sum", "coalesce", "abs", "nullif", "min", "max", "greatest", "least"}
_CONDITION_OR_PLAIN_CAST = re.compile(r"\b(?:case|when) .*? then\b|: : (?:numeric|decimal)\b")
_OTHER_OPERATOR = re.compile(r'[^\w\s".,()+-]|\bis\b')


def with_scales_of_scripts(connection: Connection, plan: Plan) -> Plan:
    """For the decimals that state no `scale`. Of several columns, the one with the most places counts."""
    typed = plan.request_type
    scripts = {
        number: typed.source.files[one.file] for number, one in enumerate(typed.services, 1) if one.file
    }
    fields = [one for one in typed.every_field if one.type == "decimal" and one.scale is None]
    if not (scripts and fields):
        return plan
    database = Lineage(Catalog(connection))
    always = defaultdict(list, {name: [*rules] for name, rules in plan.requirements.always.items()})
    when = {number: dict(rules) for number, rules in plan.requirements.when.items()}
    for number, script in scripts.items():
        scales = _scales(connection, database, script)
        for field in fields:
            is_conditional = typed.services[number - 1].when and not child_of(field.name)
            rules = when.setdefault(number, {}) if is_conditional else always
            found = scales[unqualified(field.name).lower()]
            if found and all(scale is not None for scale, _ in found):
                scale, column = max(found)
                rules[field.name] = [
                    *rules.get(field.name, ()),
                    *fit_rules(field, Capacity(scale=scale), column),
                ]
    when = {number: rules for number, rules in when.items() if rules}
    return replace(
        plan, requirements=msgspec.structs.replace(plan.requirements, always=dict(always), when=when)
    )


def _scales(
    connection: Connection, database: Lineage, script: str
) -> dict[str, list[tuple[int | None, str]]]:
    """By name, the scale and the description of each column that it is written or added to."""
    found: dict[str, list[tuple[int | None, str]]] = defaultdict(list)
    text = source_text.of_sql(script)
    if text.calls & _ROUNDING:
        return found
    redefined = {alias.name for alias in text.aliases if _terms(alias.value) is None}
    for relation, name, write in database.writes(database.routine([text])):
        sources = write.sources & (_terms(write.value) or set())
        sources = sources - {name} or sources
        if len(sources) != 1 or sources & redefined or name not in relation.columns:
            continue
        table = catalog.table(connection, ".".join(map(quote_name, filter(None, relation.name))))
        column = next(one for one in table.columns if one.name.lower() == name)
        if column.capacity.type in ("integer", "decimal"):
            described = f"{table.name}.{column.name} ({column.shown_type})"
            found[min(sources)].append((column.capacity.scale, described))
    return found


def _terms(value: tuple[str, ...]) -> set[str] | None:
    """The words of an expression that only chooses, adds or subtracts values. None if it does more."""
    text = _CONDITION_OR_PLAIN_CAST.sub("", " ".join(value))
    if _OTHER_OPERATOR.search(text) or {*re.findall(r"(\w+) \(", text)} - _KEEP_PLACES:
        return None
    return {*text.replace('"', "").lower().split()}
