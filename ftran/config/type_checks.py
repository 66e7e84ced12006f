"""Checks that the parts of a request type agree with each other."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ftran.config.bank_formats import STRUCTURES
from ftran.config.toml import Mistake, nearest
from ftran.config.type_spec import KEYS_OF_KIND, Field, TypeSpec, child_of, mentions, unqualified

_NAME = re.compile(r"[^\W\d]\w*")
_MAX_NAME_BYTES = 63  # PostgreSQL would cut a longer one.
_TOP_KEYS = set(TypeSpec.__struct_fields__) - {"file", "header", "footer", "description"}
_KEYS_OF_A_ZIP = {"members", "description", "atomic", "duplicate_file_by", "file"}
_FILE_KEYS_OF_A_ZIP = {"format", "extension", "name_pattern"}


def check_service_keys(services: list[dict[str, Any]]) -> None:
    for number, service in enumerate(services, 1):
        keys = KEYS_OF_KIND[service["kind"]]
        where = f"services[{number}], of kind {service['kind']},"
        takes = f"It takes: {', '.join(keys)}, when, entity."
        if not service.get(keys[0]):
            raise Mistake(f"{where} needs the key {keys[0]}.", takes)
        if others := service.keys() - {"kind", "when", "entity", *keys}:
            raise Mistake(f"{where} does not take {min(others)}.", takes)


def check_top_keys(data: dict[str, Any]) -> None:
    """TOML puts a key that is added at the end of a file into its last table."""
    for name, value in data.items():
        for table in value if isinstance(value, list) else [value]:
            own = {"fields"} if name == "children" else set()
            if isinstance(table, dict) and (strays := table.keys() & (_TOP_KEYS - own)):
                raise Mistake(
                    f"{min(strays)} is inside the table {name}.",
                    "Move it to the top of the file, above the first [table].",
                )


def check_zip_keys(data: dict[str, Any]) -> None:
    file = data.get("file", {})
    if not data.get("members"):
        if file.get("format") == "zip":
            raise Mistake(
                'file.format is "zip", but it has no members.',
                "A zip of one file needs only that file's format. For several, add `members` at the top.",
            )
        return
    strays = [*(data.keys() - _KEYS_OF_A_ZIP), *(f"file.{key}" for key in file.keys() - _FILE_KEYS_OF_A_ZIP)]
    for key in sorted(strays) + ["file.format"] * (file.get("format", "zip") != "zip"):
        raise Mistake(f"{key} does not go with members.", "Put it in the request type of each member.")


def check_spec(spec: TypeSpec) -> None:
    _check_controls(spec)
    _check_file(spec)
    _check_fixed_width_keys(spec)
    _check_name_pattern(spec)
    _check_services(spec)
    if spec.record_id_days and not spec.record_id:
        raise Mistake("it has record_id_days, but no record_id.", 'Add record_id = ["field"] at the top.')
    if spec.snapshot and spec.snapshot.end_value is not None and not spec.snapshot.end_column:
        raise Mistake("[snapshot] has an end_value, but no end_column.", "Name the column that gets it.")
    for field in spec.every_field:
        _check_stated_values(field)
        if not spec.file.tabular and (field.optional or isinstance(field.source, tuple)):
            raise Mistake(
                f"field {field.name} is optional or has several sources, but the format has no columns.",
                f"Give it one source. In {spec.file.format}, a value that is absent is empty.",
            )
        if field.format and field.type not in ("date", "timestamp", "timestamptz"):
            raise Mistake(
                f"field {field.name} has a format, but its type is {field.type}.", 'Add type = "date".'
            )
        if field.first_year and not re.search("%-?y|%D", field.format or ""):
            raise Mistake(
                f"field {field.name} has a first_year, but no format with a year of two digits.",
                'Add one, such as format = "%d/%m/%y".',
            )
        if field.implied_decimals is not None and field.type not in ("decimal", "integer"):
            raise Mistake(
                f"field {field.name} has implied_decimals, but is no number.", 'Add type = "decimal".'
            )
        if field.apply_only and field.type != "text":
            raise Mistake(f"field {field.name} has apply_only, but is no text.", "Remove its type.")
        if field.scale is not None and field.type != "decimal":
            raise Mistake(f"field {field.name} has a scale, but is no decimal.", 'Add type = "decimal".')
        if field.source is not None and field.name in (*spec.inherited_names, *spec.file_value_names):
            raise Mistake(f"field {field.name} has a source, and a `values` table gives it too.", "Keep one.")


def _check_controls(spec: TypeSpec) -> None:
    if spec.file.format in STRUCTURES and (spec.tagged or spec.children):
        raise Mistake(
            f"it describes lines by their tags, but the format {spec.file.format} has its own.",
            "Remove the header, footer, groups, addenda and children. It is read and checked without that.",
        )
    for group in spec.groups:
        if not all(control.tag for control in (group.header, group.footer) if control):
            raise Mistake(f"the header or footer of group {group.name} has no tag.", 'Add tag = "…".')
    if repeated := _repeated([group.name for group in spec.groups]):
        raise Mistake(f"two groups are named {repeated}.", "Give each its own name.")
    if not all(control.has_tag for control in spec.file_controls) and (
        spec.file.format == "xml" or spec.file.records_path
    ):
        raise Mistake(
            "the header or footer has no tag, but the file is not made of lines.",
            "Give the name of its element or key as `tag`.",
        )
    for name in spec.file_key:
        if name not in spec.file_value_names:
            raise Mistake(
                f"file_key names {name}, which is no value of the file's name, header or footer.",
                nearest(name, spec.file_value_names) if spec.file_value_names else "Add it to `values`.",
            )


def _check_name_pattern(spec: TypeSpec) -> None:
    try:
        names = spec.file.name_value_names
    except (re.error, OverflowError) as error:
        raise Mistake(
            f"file.name_pattern, '{spec.file.name_pattern}', is not a valid pattern: {error}.",
            "Write a regular expression in 'single quotes', with a group such as (?P<branch>[A-Z]+).",
        ) from None
    for field in (field for field in spec.fields if field.name in names):
        if field.source is not None:
            raise Mistake(f"field {field.name} has a source, and name_pattern gives it too.", "Keep one.")
        if field.sensitive:
            raise Mistake(
                f"field {field.name} is sensitive, but is a part of the file's name, which is never hidden.",
                "Have the sender put it inside the file.",
            )
    stated = {name for line in spec.tagged for name in line.values}
    for name in stated.intersection(names):
        raise Mistake(f"name_pattern and a `values` table both give {name}.", "Give each value its own name.")


def _check_stated_values(field: Field) -> None:
    stated = [("min", field.min), ("max", field.max), ("default", field.default)]
    for key, value in [*stated, *(("values", one) for one in field.values or ())]:
        if isinstance(value, list | dict):
            raise Mistake(f"{key} of field {field.name} holds a list or a table.", "Give a plain value.")
        if key in ("min", "max") and field.type == "text" and re.fullmatch(r"[-+]?[0-9.]+", str(value)):
            raise Mistake(
                f"{key} of field {field.name} would be compared as text, where 10 comes before 9.",
                'Add type = "decimal" or "integer". For a code, use pattern.',
            )


def check_names(spec: TypeSpec) -> None:
    """Check the names of the fields, and each use of one."""
    for name in (
        field.name for fields in (spec.fields, *(c.fields for c in spec.children)) for field in fields
    ):
        if not _NAME.fullmatch(name) or len(name.encode()) > _MAX_NAME_BYTES or name.lower() == "record_no":
            raise Mistake(
                f"{name} cannot be a field's name.",
                "Use up to 63 letters, digits and _, other than record_no. A column's name goes in `source`.",
            )
    names = [field.name for field in spec.every_field]
    if repeated := _repeated([name.lower() for name in names]):
        raise Mistake(f"two fields are named {repeated}.", "Give each its own name.")
    for each in (None, *(child.name for child in spec.children)):
        seen = spec.names_for(each)
        for where, name in _uses(spec, each):
            if name not in seen and name not in seen.values():
                raise Mistake(f"{where} names {name}, which is no field.", _hint_for(name, seen, spec))
    _check_totals(spec)
    types = {field.name: field.type for field in spec.fields}
    for name in spec.reconcile:
        if types.get(name) not in ("integer", "decimal"):
            raise Mistake(
                f"reconcile sums {name}, which is no number of the record.", 'Give it type = "decimal".'
            )


def _check_totals(spec: TypeSpec) -> None:
    types = {field.name: field.type for field in spec.every_field}
    for tag, name in ((one.tag, total.field) for one in spec.controls for total in one.sums.values()):
        if name not in types:
            meant = [f'For a child\'s field, write "{one}".' for one in types if unqualified(one) == name]
            hint = meant[0] if meant else nearest(name, types)
            raise Mistake(f"totals of {tag} names {name}, which is no field.", hint)
        if types[name] not in ("integer", "decimal"):
            raise Mistake(f"a total sums {name}, which is no number.", 'Give it type = "decimal".')


def check_lookups(spec: TypeSpec, feed_value_names: list[str]) -> None:
    given = {*spec.inherited_names, *spec.file_value_names, *feed_value_names}
    looked_up = [field.name for field in spec.every_field if field.lookup]
    for field in spec.every_field:
        if not field.lookup:
            continue
        if field.name in given or field.source or field.expr or field.format or field.implied_decimals:
            raise Mistake(
                f"field {field.name} has a lookup, and is read or computed as well.",
                "Give the file's value a field of its own, and match on that.",
            )
        if not field.lookup.match:
            raise Mistake(f"the lookup of {field.name} matches on nothing.", 'Add { column = "field" }.')
        for name in {*field.lookup.match.values()}.intersection(looked_up[looked_up.index(field.name) :]):
            raise Mistake(
                f"the lookup of {field.name} matches on {name}, which is not yet looked up.",
                "Match on a field of the file, or on a lookup above this one.",
            )
        for where in _uses_before_lookups(spec, field.name):
            raise Mistake(
                f"{where} names {field.name}, which is looked up only as a record is applied.",
                f"Name a field of the file instead, such as {next(iter(field.lookup.match.values()))}.",
            )


def _uses_before_lookups(spec: TypeSpec, name: str) -> Iterator[str]:
    lists = {"record_id": spec.record_id, "duplicate_key": spec.duplicate_key, "reconcile": spec.reconcile}
    if any(service.tangled for service in spec.services):
        lists["the key of a type with `tangled`"] = spec.key or ()
    yield from (where for where, names in lists.items() if name in names)
    for field in (field for field in spec.every_field if field.expr_names(name)):
        if name in spec.names_for(child_of(field.name)).values():
            yield f"the expr of {field.name}"
    for total in (total for control in spec.controls for total in control.sums.values()):
        if total.field == name or mentions(total.when or "", name):
            yield "a total"


def _hint_for(name: str, seen: Iterable[str], spec: TypeSpec) -> str:
    for field in spec.every_field:
        if (child := child_of(field.name)) and name in (field.name, unqualified(field.name)):
            return f'It is a field of {child}, which only a service with each = "{child}" can name.'
    return nearest(name, seen)


def _uses(spec: TypeSpec, each: str | None) -> Iterator[tuple[str, str]]:
    """Where the fields of those children are seen, or else only the record's."""
    for number, service in enumerate(spec.services, 1):
        if service.each == each:
            yield from ((f"services[{number}].columns", name) for name in service.columns.values())
    for field in (field for field in spec.every_field if child_of(field.name) == each):
        yield from ((f"about of {field.name}", name) for name in field.about)
        yield from ((f"required_with of {field.name}", name) for name in field.partners)
        if field.lookup:
            yield from ((f"the lookup of {field.name}", name) for name in field.lookup.match.values())
    if each:
        return
    yield from (("key", name) for name in spec.key or ())
    yield from (("duplicate_key", name) for name in spec.duplicate_key)
    yield from (("record_id", name) for name in spec.record_id)
    yield from (("reconcile", name) for name in spec.reconcile)
    if spec.snapshot:
        yield from (("snapshot.columns", name) for name in spec.snapshot.columns.values())


def _check_file(spec: TypeSpec) -> None:
    file = spec.file
    try:
        codecs.lookup(file.encoding)
        "".encode(file.encoding)
    except LookupError:
        hint = "Try utf-8, cp1252, latin-1 or cp037."
        raise Mistake(f"unknown encoding {file.encoding} in file.encoding.", hint) from None
    if file.decimal_mark and file.decimal_mark == file.thousands_mark:
        raise Mistake("decimal_mark and thousands_mark are the same.", "Make them differ.")
    if _repeated([*"\r\n", *set(file.delimiter or ""), *file.quote_mark, *(file.escape or "")]):
        raise Mistake(
            "delimiter, quote and escape must differ from each other and from a line end.",
            'Change one of them under [file]. quote = "" is for files without quotes.',
        )
    if file.reader and file.format != "python":
        raise Mistake(f"a reader does not go with the format {file.format}.", 'Set format = "python".')
    if file.also and not file.tabular:
        raise Mistake(f"`also` does not go with the format {file.format}.", "It is for csv, psv and xlsx.")
    if repeated := _repeated([*file.formats]) or _repeated([*file.suffixes]):
        raise Mistake(f"[file] has {repeated} twice.", "In `also`, list only the other formats.")
    tags = [line.tag for line in spec.tagged] + ([file.record_tag] if file.record_tag else [])
    for tag in {one.tag for one in spec.addenda}.intersection(child.tag for child in spec.children):
        tags.remove(tag)  # The lines of children may give their record values too.
    if repeated := _repeated(tags):
        raise Mistake(f"two kinds of line have the tag {repeated}.", "Give each its own tag.")


def _check_fixed_width_keys(spec: TypeSpec) -> None:
    given = [
        f"file.{key}"
        for key in ("positions", "record_prefix", "tag_positions", "block_lines")
        if getattr(spec.file, key)
    ]
    given += [f"usage of {control.tag}" for control in spec.controls if control.usage]
    for field in (field for field in spec.every_field if field.usage != "display"):
        given.append(f"usage of field {field.name}")
        if field.type not in ("integer", "decimal", "date"):
            raise Mistake(
                f"field {field.name} is {field.usage}, but its type is {field.type}.",
                'Add type = "decimal", "integer" or "date".',
            )
    if given and spec.file.format != "fixed":
        raise Mistake(f"{given[0]} is only for fixed-width files.", 'Remove it, or set format = "fixed".')


def _check_services(spec: TypeSpec) -> None:
    if spec.process and not (spec.services or spec.members):
        raise Mistake(
            "it has no services, so nothing would be applied.", "Add [[services]], or process = false."
        )
    for number, service in enumerate(spec.services, 1):
        if not service.built_in and spec.key is None:
            raise Mistake(
                f"a request type with a {service.kind} service must give its key.",
                'Add key = ["field"] at the top: records that share it keep file order. [] is for no order.',
            )
        if service.tangled and (not spec.serial or len(spec.services) > 1):
            raise Mistake(
                "`tangled` is for the only service of a serial request type.",
                "Add serial = true at the top and do all the work in one script, or take `tangled` out.",
            )
        if service.kind == "http" and (spec.atomic or number < len(spec.services)):
            raise Mistake(
                "an http service must be the last one, of a type that is not atomic.",
                "A post cannot be rolled back, so nothing that can fail may follow it.",
            )


def _repeated(words: list[str]) -> str | None:
    return next((word for word, count in Counter(words).items() if count > 1), None)
