"""XML: a record is each outermost element that `record_tag` names."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import BinaryIO

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Locator
from ftran.formats.json_xml_frames import refuse_options
from ftran.formats.text import write_text
from ftran.formats.xml_markup import local
from ftran.formats.xml_paths import QUALIFIED_NAME, Path
from ftran.formats.xml_reader import XmlReader
from ftran.formats.xml_tagged import restated
from ftran.formats.xml_writer import joined
from ftran.records.columns import Layout

reader = XmlReader

_path = lru_cache(maxsize=256)(Path)


def check(request_type: RequestType) -> None:
    file = request_type.file
    refuse_options(file, "records_path")
    if not file.record_tag:
        raise Mistake(
            "XML needs a record_tag.", 'Name the element that is one record: record_tag = "Payment".'
        )
    tags = [file.record_tag, *(line.tag for line in request_type.tagged)]
    for tag in [*tags, *filter(None, [file.root_tag])]:
        if not re.fullmatch(QUALIFIED_NAME, tag):
            raise Mistake(f"{tag} is no XML tag.", "Give the element's name alone: it is found at any depth.")
    if len(set(map(local, tags))) < len(tags):
        raise Mistake("two tags differ only in their prefix.", "A tag matches whatever its prefix.")
    for field in request_type.located_fields:
        path = Path(field.locator)
        if path.up and local(file.record_tag) in path.names:
            raise Mistake(
                f"{path.locator} leads out of the record and back into one.",
                f"Start the path below {file.record_tag}.",
            )
    for line in request_type.tagged:
        for locator in line.locators:
            if Path(locator).up:
                raise Mistake(
                    f"{locator} leaves the element {line.tag}.", f"Start the path below {line.tag}."
                )


def restate(text: str, values: dict[Locator, str], request_type: RequestType, layout: Layout) -> str:
    paths = [(_path(locator), value) for locator, value in values.items()]
    written = restated(text, paths, layout.dialect["doctype"])
    # A character that came as a reference may not be in the file's encoding.
    return written.encode(layout.dialect["encoding"], "xmlcharrefreplace").decode(layout.dialect["encoding"])


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    paths = (Path(field.locator) for field in request_type.located_fields)
    needed = {name for path in paths if path.up for name in path.names}
    groups = {local(group.header.tag) for group in request_type.groups}
    holders = (set(layout.dialect["holders"].split()) - needed) | groups
    newline = layout.dialect["newline"]
    write_text(stream, (text.replace("\n", newline) for text in joined(pieces, holders)), layout.dialect)
