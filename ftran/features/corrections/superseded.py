"""In a type that sets values, fails a retry or a correction that would overwrite what a later record says."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import msgspec
import polars as pl
import psycopg

from ftran.config.request_type import RequestType
from ftran.config.type_spec import mentions
from ftran.engine.work import Work, parsed_of
from ftran.errors import RecordCode
from ftran.records import digests, failures
from ftran.records.columns import RECORD_NO, STATUS
from ftran.records.keys import Key, in_order
from ftran.records.values import Parsed, aliased
from ftran.services import staging
from ftran.services.plan import Plan
from ftran.store import details, files, frames, queries
from ftran.store.files import File

_SQL = queries.load(__package__, "superseded.sql")

_EXISTS, _GONE = 1, 2


@dataclass(frozen=True)
class _Setter:
    """What one service says of the things that it writes."""

    table: str
    thing: tuple[str, ...]
    """The fields that say which one."""
    sets: dict[str, str] = field(default_factory=dict)
    """For each column, its field."""
    blank_clears: bool = False
    deletes: bool = False
    when: str | None = None
    each: str | None = None


def judge(work: Work) -> None:
    """Adds to the file's verdicts. Call it in a transaction."""
    connection, file = work.engine.connection, work.file
    family = files.family(connection, file)
    is_overtaken = any(one.processed for one in family if one.file_id != file.file_id)
    ((listed,),) = connection.execute(_SQL["out_of_order"], vars(file) | {"is_overtaken": is_overtaken})
    numbers = details.as_numbers(listed)
    if numbers.is_empty() or not (setters := list(_setters(work.plan))):
        return
    place = _place(work, file)
    if place is None or not ((later := _later_files(work, family, place)) or file.kind == "rejects"):
        return
    connection.execute(_SQL["create"])
    own = [pl.Series(dtype=pl.Int64)]
    for some, records, parsed in _rows_for(work, setters, file, details.WAITING, numbers):
        checked = work.check(connection, records.filter(pl.col(RECORD_NO).is_first_distinct()))
        valid = records[RECORD_NO].is_in(checked.valid[RECORD_NO].implode())
        own += [
            _note(work, "ftran_own", file, place, one) for one in _said(work, some, records, parsed, valid)
        ]
    things = pl.concat(own).unique().implode()
    for other, its_place in later if things.list.len().item() else ():
        if other.purged_at:
            connection.execute(_SQL["after_purged"], {"file_id": file.file_id, "purged": other.file_id})
            break
        _note_later(work, setters, other, its_place, things)
    facts = {"file_id": file.file_id, "place": place, "whole": _latest_whole(file, family)}
    connection.execute(_SQL["judge"], facts, prepare=False)
    connection.execute(_SQL["drop"])


def _rows_for(
    work: Work,
    setters: list[_Setter],
    file: File,
    statuses: Collection[str],
    numbers: pl.Series | None = None,
) -> Iterator[tuple[list[_Setter], pl.DataFrame, dict[str, Parsed]]]:
    """A file's records with the setters that write a row for each, and then each kind of children."""
    typed, absent = work.plan.request_type, files.request_type(work.engine.connection, file).absent_names
    setters = [
        replace(one, sets={at: name for at, name in one.sets.items() if one.deletes or name not in absent})
        for one in setters
    ]
    for each in dict.fromkeys(setter.each for setter in setters):
        names = [*typed.names_for(each).values(), *(child.name for child in typed.children if not each)]
        for rows in parsed_of(work, file, list(map(typed.field, names)), statuses, numbers=numbers):
            yield [setter for setter in setters if setter.each == each], *rows


def _place(work: Work, file: File) -> int | None:
    """A correction ranks where its original stood."""
    first = files.family(work.engine.connection, file)[0] if file.corrects_file_id else file
    return first.start_tick or first.end_tick


def _later_files(work: Work, family: list[File], place: int) -> list[tuple[File, int]]:
    """Its own family among them."""
    file, ids = work.file, [one.file_id for one in family]
    facts = {"request_type": file.request_type, "place": place, "own": file.file_id, "family": ids}
    found = files.where(work.engine.connection, _SQL["later"], **facts)
    placed = ((other, _place(work, other) or 0) for other in found)
    later = [(other, its) for other, its in placed if its >= place]
    return later + [(other, place + 1) for other in _newer_by_sequence(work, family[0])]


def _newer_by_sequence(work: Work, first: File) -> Iterator[File]:
    """A file that had applied nothing when this one came did not make it late, and is newer all the same."""
    connection = work.engine.connection
    if first.sequence and work.engine.home.holds_late_files(work.request_type, first.feed_name):
        query = _SQL["higher_sequence"].format(since_restart=files.SINCE_RESTART)
        for other in files.where(connection, query, **vars(first)):
            family = files.family(connection, other)
            yield from (one for one in family if one.processed + one.skipped and not one.is_wholly_undone)


def _latest_whole(file: File, family: list[File]) -> int:
    """The id of the file that last said all of it anew, or 0."""
    wholes = (one for one in family if one.kind == "whole" and not one.is_wholly_undone)
    return max((one.file_id for one in wholes if one.screened_at or one.file_id == file.file_id), default=0)


def _note_later(work: Work, setters: list[_Setter], other: File, place: int, things: pl.Series) -> None:
    connection = work.engine.connection
    # A row of the whole file that was skipped as applied before still stands where it does.
    copies = pl.Series(dtype=pl.Int64)
    if other.kind == "whole":
        copies = details.as_numbers(connection.execute(_SQL["copies"], vars(other)).fetchall()[0][0])
    first_code = failures.from_json(pl.col("errors")).list.first().struct.field("code")
    confirms = (first_code == RecordCode.DUPLICATE_RECORD.value) & (other.kind != "correction")
    counts = (pl.col(STATUS) == "PROCESSED") | confirms | pl.col(RECORD_NO).is_in(copies.implode())
    is_snapshot = _speaks_for_all(work, other)
    present = []
    statuses = details.STATUSES if is_snapshot or other.kind == "whole" else ("PROCESSED", "SKIPPED")
    for some, records, parsed in _rows_for(work, setters, other, statuses):
        met = [_thing(work, setter, parsed) for setter in some]
        present += [one.filter(one.is_in(things)) for one in met] if is_snapshot else []
        wanted = records.select(
            (counts & pl.any_horizontal(pl.lit(one).is_in(things) for one in met)).fill_null(False)
        )
        for said in _said(work, some, records, parsed, wanted.to_series()):
            _note(work, "ftran_later", other, place, said.filter(pl.col("thing").is_in(things)))
    if is_snapshot:
        lacking = things.explode().to_frame("thing")
        lacking = lacking.filter(
            ~pl.col("thing").is_in(pl.concat([lacking["thing"].clear(), *present]).implode())
        )
        gone = lacking.with_columns(record_no=0, name=pl.lit("its row"), value=_GONE)
        _note(work, "ftran_later", other, place, gone)


def _speaks_for_all(work: Work, other: File) -> bool:
    """Whether it was a full snapshot of the part of the table that this file is about."""
    snapshot = work.request_type.snapshot
    if not snapshot or not work.engine.connection.execute(_SQL["was_snapshot"], vars(other)).rowcount:
        return False
    return all(
        other.constants.get(name) == value
        for name, value in work.file.constants.items()
        if re.search(rf"\b{name}\b", snapshot.where or "")
    )


def _setters(plan: Plan) -> Iterator[_Setter]:
    typed, targets = plan.request_type, plan.targets.values()
    for target in targets:
        thing = tuple(
            target.fields[column] for column in sorted(target.match, key=lambda column: column.name)
        )
        if not thing or target.service.only_if_newer:
            continue
        service, deletes = target.service, target.service.kind == "delete"
        writers = [one for one in targets if one.table.name == target.table.name] if deletes else [target]
        writers = [one for one in writers if one.service.each == service.each]
        sets = {c.name: one.fields[c] for one in writers for c in one.written if c not in one.match}
        sets = {column: name for column, name in sets.items() if typed.field(name).compare}
        clears = service.blank == "clear"
        yield _Setter(target.table.name, thing, sets, clears, deletes, service.when, service.each)
    # Beside a built-in service, a script that adds no rows is a check. Alone, it must be what sets.
    scripts = [one for one in typed.services if not one.built_in and (one.writes != () or not targets)]
    if plan.order.key.fields and scripts:
        yield from _of_scripts(
            typed, tuple(plan.order.key.names), {name for t in targets for name in t.fields.values()}
        )


def _of_scripts(typed: RequestType, key: tuple[str, ...], of_built_in: set[str]) -> Iterator[_Setter]:
    """ftran cannot see into one, so it is taken to set each field that no built-in service uses."""
    conditions = " ".join(service.when or "" for service in typed.services if service.built_in)
    naming = {*key, *of_built_in, *(name for one in typed.fields for name in one.about)}
    naming |= {service.each for service in typed.services if service.each}
    for one in typed.compared_fields:
        if one.name not in naming and not mentions(conditions, one.name):
            yield _Setter(one.name, (*key, *one.about), {one.name: one.name})


def _thing(work: Work, setter: _Setter, parsed: dict[str, Parsed]) -> pl.Series:
    """Null where a part of it is empty."""
    typed = work.plan.request_type
    key = Key([typed.field(name) for name in dict.fromkeys(setter.thing)], work.plan.order.key.loose)
    values = pl.DataFrame({name: parsed[name].value for name in key.names}).with_columns(
        pl.lit(0).alias(RECORD_NO)
    )
    thing = (key.hash() ^ pl.lit(setter.table).hash()).reinterpret(signed=True)
    return values.select(pl.when(pl.all_horizontal(pl.col(key.names).is_not_null())).then(thing)).to_series()


def _said(
    work: Work, setters: list[_Setter], records: pl.DataFrame, parsed: dict[str, Parsed], chosen: pl.Series
) -> Iterator[pl.DataFrame]:
    """A row for each value that a chosen record sets: `record_no`, `thing`, `name` and `value`."""
    typed = work.plan.request_type
    for setter in setters if chosen.any() else ():
        values = {"its row": pl.lit(_GONE if setter.deletes else _EXISTS, pl.Int64)}
        for column, name in setter.sets.items():
            value = digests.of_value(parsed[name], typed.field(name)).reinterpret(signed=True)
            value = value.fill_null(0) if setter.blank_clears else value
            values[column] = pl.lit(_GONE, pl.Int64) if setter.deletes else value
        said = records.select(record_no=RECORD_NO, thing=_thing(work, setter, parsed))
        said = said.with_columns(value.alias(f"={name}") for name, value in values.items())
        said = said.filter(chosen & _is_taken(work, setter, records, parsed, chosen))
        said = said.unpivot(index=["record_no", "thing"], variable_name="name").drop_nulls()
        yield said.with_columns(pl.col("name").str.slice(1))


def _is_taken(
    work: Work, setter: _Setter, records: pl.DataFrame, parsed: dict[str, Parsed], chosen: pl.Series
) -> pl.Series:
    """Where the database cannot tell now, the service is taken to have run."""
    if setter.when is None:
        return chosen
    connection, typed = work.engine.connection, work.plan.request_type
    seen = typed.names_for(setter.each)
    # Children are staged as if each were a record.
    flat = msgspec.structs.replace(typed, fields=tuple(map(typed.field, seen.values())), services=())
    rows = pl.int_range(records.height, eager=True).alias(RECORD_NO)
    values = rows.to_frame().with_columns(
        aliased({name: parsed[field].value for name, field in seen.items()})
    )
    with suppress(psycopg.DataError), connection.transaction(force_rollback=True):
        staging.create(connection, flat, work.plan.zoned)
        staging.load(connection, values := in_order(values.filter(chosen), None), analyze=False)
        return rows.is_in(staging.taken_by(connection, values, setter.when)[RECORD_NO].implode())
    return chosen


def _note(work: Work, table: str, file: File, place: int, said: pl.DataFrame) -> pl.Series:
    frames.copy_into(work.engine.connection, table, said.with_columns(file_id=file.file_id, place=place))
    return said["thing"]
