"""The XML format: what a request type may say of it, and how its pieces are written back as a file."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import BinaryIO

import polars as pl
from lxml import etree

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Locator
from ftran.errors import Code, FtranError
from ftran.formats.controls import padded_like
from ftran.formats.documents import refuse_options
from ftran.formats.pieces import FILLER, MAX_RECORD_BYTES, TAG
from ftran.formats.text import write_text
from ftran.formats.xml.children import check_child
from ftran.formats.xml.document import Element, is_open, local, parse_tagged, tags_in
from ftran.formats.xml.paths import QUALIFIED_NAME, Path
from ftran.formats.xml.reader import XmlReader
from ftran.records.columns import TEXT, Layout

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
    for child in request_type.children:
        check_child(child)
    for line in request_type.tagged:
        for locator in line.locators:
            if Path(locator).up:
                raise Mistake(
                    f"{locator} leaves the element {line.tag}.", f"Start the path below {line.tag}."
                )


def restate(text: str, values: dict[Locator, str], request_type: RequestType, layout: Layout) -> str:
    # The piece's prefixes may be declared above it. They are only written back, so any namespace will do.
    prefixes = set(re.findall(r"[<\s]([^\W\d][\w.\-]*):[^\W\d]", text)) - {"xml", "xmlns"}
    declarations = "".join(f' xmlns:{name}="urn:p{number}"' for number, name in enumerate(prefixes))
    (element,) = parse_tagged([(text, declarations)], layout.dialect["doctype"])
    for locator, value in values.items():
        _set(_path(locator), element, value)
    element.text = element.text or ""
    around = etree.tostring(next(element.iterancestors()), encoding="unicode")
    written = around[around.index(">") + 1 : around.rindex("<")]
    written = written[: written.rindex("<")] if is_open(text) else written
    # A character that came as a reference may not be in the file's encoding.
    return written.encode(layout.dialect["encoding"], "xmlcharrefreplace").decode(layout.dialect["encoding"])


def _set(path: Path, element: Element, value: str) -> None:
    nodes = path.nodes(element)
    if not isinstance(nodes, list):
        raise FtranError(
            Code.INVALID_CONFIG,
            f"{path.locator} computes its value, so no other count or total can be written there.",
            "Point it at an element or an attribute.",
        )
    for node in nodes:
        if not isinstance(node, str):
            node.text = padded_like(node.text or "", value)
        elif node.is_attribute:  # type: ignore[attr-defined]
            node.getparent().set(node.attrname, padded_like(node, value))  # type: ignore[attr-defined]
        else:
            setattr(node.getparent(), "tail" if node.is_tail else "text", value)  # type: ignore[attr-defined]


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    paths = (Path(field.locator) for field in request_type.located_fields)
    needed = {name for path in paths if path.up for name in path.names}
    groups = {local(group.header.tag) for group in request_type.groups}
    holders = (set(layout.dialect["holders"].split()) - needed) | groups
    newline = layout.dialect["newline"]
    write_text(stream, (text.replace("\n", newline) for text in _joined(pieces, holders)), layout.dialect)


def _joined(frames: Iterable[pl.DataFrame], holders: set[str]) -> Iterator[str]:
    """An element named in `holders` is written only once a record or a tagged piece turns up in it."""
    parts: list[str] = []
    empty: list[int] = []
    """Where in `parts` each open holder starts that is empty so far."""
    after_filler = True
    for frame in frames:
        # Records one after another are as good as one.
        runs = frame.group_by(pl.col(TAG).is_not_null().cum_sum().alias("run"), TAG, maintain_order=True)
        for _, tag, text in runs.agg(pl.col(TEXT).str.join("\n")).iter_rows():
            if tag != FILLER:
                if tag and is_open(text):
                    parts[-1] = parts[-1][: parts[-1].rindex("<")]  # The filler that stands for its start.
                parts.append(text if after_filler else "\n" + text)
                empty.clear()
            else:
                at = 0
                for holder in (one for one in tags_in(text) if local(one.name) in holders):
                    if holder.depth_change < 0 and empty:
                        del parts[empty.pop() :]
                        at = holder.end
                    elif holder.depth_change > 0:
                        before = text[at : holder.start].rstrip(" \t\n")
                        parts.append(before)
                        at += len(before)
                        empty.append(len(parts))
                parts.append(text[at:])
            after_filler = tag == FILLER
        if not empty or sum(map(len, parts[empty[0] :])) > MAX_RECORD_BYTES:
            empty.clear()
        settled = min([len(parts) - 1, *empty[:1]])
        if settled > 0:
            yield "".join(parts[:settled])
            del parts[:settled]
            empty = [start - settled for start in empty]
    yield "".join(parts) + "\n" * (not "".join(parts).endswith("\n"))
