"""Finds all that the database holds of one entity. It changes nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl
import psycopg

from ftran.config.request_type import RequestType
from ftran.engine.context import Engine
from ftran.engine.work import as_accepted
from ftran.features.erase import kept_bytes, leftovers
from ftran.features.erase.erased import SQL
from ftran.features.erase.naming import IN_TEXT, UNREAD, Naming
from ftran.features.erase.quotes import as_word, is_telling
from ftran.features.exports.exported import ExportFile
from ftran.features.history import events, mappings
from ftran.features.history.events import Event, Position
from ftran.features.search.find import Finder, Needle
from ftran.features.search.index import Scope
from ftran.records.children import OWNER
from ftran.records.columns import FAULT, RECORD_NO, STATUS, TEXT, Layout
from ftran.records.request import cells_of
from ftran.records.transform import Transform
from ftran.reports import stored
from ftran.store import details, files
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.store.frames import quote_name

_Place = tuple[int, int]


@dataclass
class Holdings:
    entity: str
    codes: list[str]
    """Its code, then those that it had before."""
    naming: Naming
    history: set[Position] = field(default_factory=set)
    mentions: defaultdict[int, set[Position]] = field(default_factory=lambda: defaultdict(set))
    """Other entities' changes that hold its code, by the place of that column."""
    migrated: int = 0
    records: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    """By file."""
    file_ids: set[int] = field(default_factory=set)
    """Those that held any of it, whether or not they were purged since."""
    groups: dict[int, list[tuple[str, int, int]]] = field(default_factory=dict)
    """By file, each group whose header names it: its name, its first line, and that of the next."""
    aliases: set[tuple[str, str, str]] = field(default_factory=set)
    """A request type, a field and a value by which a record has looked the code up."""
    values: set[str] = field(default_factory=set)
    others_values: set[str] = field(default_factory=set)
    """Those of its values that say nothing of it: a field's listed ones, and its relatives' codes."""
    statuses: Counter[str] = field(default_factory=Counter)
    """Of its records that are not replaced or given up."""
    other_fields: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By request type and field, the records that have the code where it is not known to name the entity."""
    other_columns: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The same by table and column, for other entities' changes."""
    in_notes: defaultdict[int, set[Position]] = field(default_factory=lambda: defaultdict(set))
    """As `mentions`, in the columns whose texts were said to name it."""
    exports: list[ExportFile] = field(default_factory=list)
    live_rows: dict[str, int] = field(default_factory=dict)

    @property
    def of_migrated(self) -> dict[str, object]:
        return {"entity": self.entity, "codes": self.codes}


def as_lists(positions: Collection[Position]) -> dict[str, list[int]]:
    return {"sets": [one.change_set_id for one in positions], "rows": [one.row_no for one in positions]}


def survey(engine: Engine, entity: str, code: str, more_fields: Collection[str]) -> Holdings:
    """`more_fields` hold the code too, each as FIELD or TYPE.FIELD."""
    connection = engine.connection
    entity = events.entity_named(connection, entity)
    found = Holdings(entity, [code], Naming(connection, engine.home, entity, code, more_fields))
    _in_history(connection, found)
    _in_old_history(connection, found)
    kept = {file.file_id: file for file in files.where(connection, SQL["kept_files"])}
    details.read_by_index(connection)
    _in_records(connection, found, kept)
    _in_others_history(connection, found)
    _read(connection, found, kept)
    _add_by_aliases(engine, found)
    _add_miscased(connection, found, kept)
    _add_mistyped(connection, found, kept)
    _read(connection, found, kept)
    _in_groups(connection, found, kept)
    found.file_ids |= {*found.records, *found.groups}
    found.file_ids.update(zip_id for (zip_id,) in connection.execute(SQL["zips"], [list(found.file_ids)]))
    for file in files.where(connection, SQL["refused"]):
        if kept_bytes.may_be_in_upload(connection, file, found.codes):
            found.file_ids.add(file.file_id)
    found.exports = kept_bytes.exports_with(connection, found.codes)
    for table, column in found.naming.sections:
        query = SQL["live_rows"].format(
            table=table.replace("%", "%%"), column=quote_name(column).replace("%", "%%")
        )
        with suppress(psycopg.errors.InsufficientPrivilege), connection.transaction():
            if count := connection.execute(query, [found.codes]).fetchall()[0][0]:
                found.live_rows[table] = max(count, found.live_rows.get(table, 0))
    return found


def _in_history(connection: Connection, found: Holdings) -> None:
    for code in found.codes:  # It grows meanwhile.
        for event in events.history(connection, found.entity, code):
            if (earlier := _earlier_code(connection, event)) and earlier not in found.codes:
                found.codes.append(earlier)
            if not event.migrated:
                found.history.add(event.position)
                if event.file_id and not event.undoes_file_id:
                    found.file_ids.add(event.file_id)
                    if event.record_no:
                        found.records[event.file_id].add(event.record_no)
    found.values |= {
        value for (value,) in connection.execute(SQL["history_values"], as_lists(found.history)) if value
    }


def _earlier_code(connection: Connection, event: Event) -> str | None:
    """Where the code is a row's whole key and changed, unless another entity has had the old one since."""
    if event.action != "update" or event.migrated or list(event.key.values()) != [event.code]:
        return None
    (column,) = event.key
    if not (change := event.changes.get(column)) or change.before in (None, event.code):
        return None
    for one in events.history(connection, event.entity, str(change.before), since=event.at):
        renamed = one.changes.get(column)
        if one.action == "insert" or (renamed and renamed.after == change.before):
            return None
    return change.before


def _in_others_history(connection: Connection, found: Holdings) -> None:
    held = found.naming.columns()
    facts = {"tables": [one for one, _ in held], "columns": [one for _, one in held], "codes": found.codes}
    for change_set_id, row_no, place, file_id in connection.execute(SQL["mentions"], facts):
        if (position := Position(change_set_id, row_no)) not in found.history:
            found.mentions[place].add(position)
            found.file_ids |= {file_id} - {None}
    for position, place, table, column, file_id in leftovers.in_history(connection, found.codes):
        if position in found.history or position in found.mentions.get(place, ()):
            continue
        if found.naming.is_in_text(table, column):
            found.in_notes[place].add(position)
            found.file_ids |= {file_id} if file_id else set()
        else:
            found.other_columns[table, column] += 1


def _in_old_history(connection: Connection, found: Holdings) -> None:
    parts = {"its_migrated": SQL["its_migrated"]}
    rows = connection.execute(SQL["old_rows"].format(**parts), found.of_migrated).fetchall()
    for table, key_names, keys, file_ids, count in rows:
        found.migrated += count
        found.file_ids.update(file_ids)
        key = ", ".join(map(mappings.staging_column, key_names))
        query = SQL["snapshots"].format(staged=mappings.staging_table(table), key=key)
        with suppress(psycopg.errors.UndefinedTable), connection.transaction():
            for file_id, record_no in connection.execute(query, [keys]):
                found.records[file_id].add(record_no)
    values = connection.execute(SQL["migrated_values"].format(**parts), found.of_migrated)
    found.values |= {value for (value,) in values if value}


def _in_records(connection: Connection, found: Holdings, kept: dict[int, File]) -> None:
    is_distinctive = found.naming.is_distinctive
    elsewhere: dict[_Place, list[tuple[str, str]]] = {}
    learned: set[tuple[str, str]] = set()
    for needle in map(Needle, found.codes):
        likely = {file_id for (file_id,) in connection.execute(SQL["containing"], {"text": needle.as_stored})}
        types: dict[object, RequestType] = {}
        for file in (one for one in kept.values() if one.total):
            version = (
                file.version,
                file.services_version,
                file.compared_by,
                *file.feed_values,
                file.file_name[-9:],
            )
            request_type = types[version] = types.get(version) or as_accepted(connection, file)
            code, naming = file.request_type, found.naming.fields(request_type)
            fields = [one for one in request_type.every_field if one.name in naming]
            shows = needle.shows_in_cells(request_type, Layout.stored(file.layout), fields) or not fields
            if shows and file.file_id not in likely:
                continue
            for number, names, texts in _with_code(connection, file, request_type, needle, shows=shows):
                # A longer value in a field that names an entity is another's code.
                texts = [name for name in texts if name not in naming and name not in names]
                if (
                    naming.intersection(names)
                    or (FAULT in names and (fields or is_distinctive))
                    or any(found.naming.is_in_text(code, name) for name in texts)
                ):
                    found.records[file.file_id].add(number)
                elif number in found.records.get(file.file_id, ()):
                    # History ties it to the entity, so its one field with the code is what names that.
                    learned |= {(code, names[0])} if len(names) == 1 and is_distinctive else set()
                else:
                    elsewhere[file.file_id, number] = [(code, name) for name in names if name != FAULT]
                    elsewhere[file.file_id, number] += [(code, name + IN_TEXT) for name in texts]
    for (file_id, number), others in elsewhere.items():
        if learned.intersection(others):
            found.records[file_id].add(number)
        elif number not in found.records.get(file_id, ()):
            found.other_fields.update(others)


def _with_code(
    connection: Connection, file: File, request_type: RequestType, needle: Needle, *, shows: bool
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each record that has the code: with the fields that are it, and those that have it as a word.

    FAULT is anywhere in a malformed record.
    """
    layout, word = Layout.stored(file.layout), as_word([needle.text])
    transform = Transform(request_type, layout, file.constants)
    text = needle.as_stored if shows else None
    for records in stored.everywhere(connection, file, details.STATUSES, containing=text):
        if records.is_empty():
            continue
        tests = needle.tests(records, transform, request_type.every_field)
        if request_type.whole:
            parsed = transform.values(records)
            tests = {name: pl.lit(one.text).str.contains(word) for name, one in parsed.items()}
        texts = {UNREAD: pl.lit(False)}
        if is_telling(needle.text):
            cells = pl.concat_str(TEXT, *cells_of(layout), separator="\n", ignore_nulls=True)
            tests[FAULT] = pl.col(FAULT).is_not_null() & cells.str.contains(word)
            texts = _words_in(records, transform, word)
            is_read = pl.any_horizontal(*tests.values(), *texts.values()).fill_null(False)
            texts[UNREAD] = cells.str.contains(word) & ~is_read
        hits = records.select(RECORD_NO, names=_that_hold(tests), texts=_that_hold(texts))
        yield from hits.filter(pl.col("names").list.len() + pl.col("texts").list.len() > 0).iter_rows()


def _words_in(records: pl.DataFrame, transform: Transform, word: str) -> dict[str, pl.Expr]:
    """For each field, which records have the word there. A record has what any of its children has."""
    kinds = [child.name for child in transform.request_type.children]
    own = transform.values(records)
    found = {name: pl.lit(one.text).str.contains(word) for name, one in own.items() if name not in kinds}
    for kind in kinds:
        rows, parsed = transform.children(records, kind)
        for name, one in parsed.items():
            owners = rows.filter(one.text.str.contains(word))[OWNER]
            found[f"{kind}.{name}"] = pl.int_range(pl.len(), dtype=pl.UInt32).is_in(owners.implode())
    return found


def _that_hold(tests: dict[str, pl.Expr]) -> pl.Expr:
    return pl.concat_list(pl.when(test).then(pl.lit(name)) for name, test in tests.items()).list.drop_nulls()


def _add_by_aliases(engine: Engine, found: Holdings) -> None:
    """A record that was not applied has not looked the code up."""
    for code, name, value in found.aliases:
        for one in Finder(engine.connection, engine.home).find(value, Scope([code]), name):
            if one.status != "PROCESSED" and not one.purged:
                found.records[one.file_id].add(one.record_no)


def _in_groups(connection: Connection, found: Holdings, kept: dict[int, File]) -> None:
    """A group may have no records. Its header has the code as it was written."""
    pattern = "|".join(f"^{'0*' * code.isdigit()}{re.escape(code)}$" for code in found.codes)
    for file in (one for one in kept.values() if one.group_counts):
        request_type = as_accepted(connection, file)
        if names := found.naming.fields(request_type).intersection(request_type.inherited_names):
            facts = {"file_id": file.file_id, "fields": list(names), "pattern": pattern}
            if groups := connection.execute(SQL["groups"], facts).fetchall():
                found.groups[file.file_id] = groups


def _add_miscased(connection: Connection, found: Holdings, kept: dict[int, File]) -> None:
    """Records that failed on its code in other capitals, unless an entity is so spelled."""
    for code in (one for one in found.codes if one.lower() != one.upper()):
        for file_id, number, causes in connection.execute(SQL["quoting_in_any_case"], [code]).fetchall():
            for name, value in ((one["field"], one["value"] or "") for one in causes if file_id in kept):
                if (
                    value.lower() == code.lower()
                    and name in found.naming.fields(as_accepted(connection, kept[file_id]))
                    and not events.history(connection, found.entity, value)
                ):
                    found.records[file_id].add(number)


def _add_mistyped(connection: Connection, found: Holdings, kept: dict[int, File]) -> None:
    """A record that failed on its code, and that one of the entity's then replaced, was the entity's too."""
    places = [(file_id, number) for file_id, numbers in found.records.items() for number in numbers]
    while places:
        replaced = connection.execute(SQL["replaced"], list(map(list, zip(*places, strict=True)))).fetchall()
        places = [
            (file_id, number)
            for file_id, number, name in replaced
            if number not in found.records.get(file_id, ()) and file_id in kept
            if name in found.naming.fields(as_accepted(connection, kept[file_id]))
        ]
        for file_id, number in places:
            found.records[file_id].add(number)


def _read(connection: Connection, found: Holdings, kept: dict[int, File]) -> None:
    found.statuses.clear()
    for file in (kept[file_id] for file_id in found.records if file_id in kept):
        request_type = as_accepted(connection, file)
        transform = Transform(request_type, Layout.stored(file.layout), file.constants)
        numbers = pl.Series(sorted(found.records[file.file_id]), dtype=pl.Int64)
        naming = [one for one in request_type.fields if one.name in found.naming.fields(request_type)]
        lookups = {one.name: [*one.lookup.match.values()] for one in naming if one.lookup}
        for records in stored.everywhere(connection, file, details.STATUSES, near=numbers):
            if records.is_empty():
                continue
            found.statuses.update(records.filter(details.IS_OUTSTANDING)[STATUS])
            parsed = transform.values(records)
            of_children = (transform.children(records, child.name).parsed for child in request_type.children)
            for one in (one for some in (parsed, *of_children) for one in some.values()):
                found.values.update(one.text.drop_nulls(), one.value.drop_nulls())
            found.others_values.update(str(v) for one in request_type.every_field for v in one.values or ())
            named = [parsed[one.name].value for one in naming]
            for codes in named if len(named) > 1 else ():
                found.others_values.update(codes.drop_nulls())
            for name, (by, *others) in lookups.items():
                aliases = () if others else parsed[by].value.filter(parsed[name].value.is_in(found.codes))
                found.aliases.update((file.request_type, by, alias) for alias in aliases if alias)
