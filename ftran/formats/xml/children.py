"""The elements inside XML records that are their children."""

from collections.abc import Collection, Sequence

import polars as pl
from lxml import etree

from ftran.config.toml import Mistake
from ftran.config.type_spec import Child
from ftran.formats.attached import names_of, with_children
from ftran.formats.documents import plain
from ftran.formats.pieces import MAX_CHILDREN, TAG, unreadable
from ftran.formats.xml.document import Element, name_of, namespaces_in
from ftran.formats.xml.extractor import EMPTIED, WRITTEN, Extractor, Found, PathSet, faults_of
from ftran.formats.xml.paths import Path
from ftran.records import children
from ftran.records.children import OWNER
from ftran.records.columns import LINE, TEXT, cell

_SEARCHED_RECORDS = 200


def check_child(child: Child) -> None:
    source = Path(str(child.source))
    if source.up or not source.finds_nodes or not source.ends_in_elements:
        raise Mistake(
            f"the source of {child.name}, {child.source}, does not lead to elements inside the record.",
            "Give the path from the record's tag to the element that is repeated, such as NtryDtls/TxDtls.",
        )
    for field in child.located_fields:
        if Path(field.locator).up:
            raise Mistake(
                f"{field.locator} leads out of a child of {child.name}.",
                "Make it a field of the record. A child's `expr` and its service see those too.",
            )


class ChildElements:
    def __init__(self, child: Child) -> None:
        self._child, self._source = child, Path(str(child.source))
        self.path_set = PathSet([Path(f.locator, f.join) for f in child.located_fields], self._source)
        self.name = min(self._source.steps)[-1] if len(self._source.steps) == 1 else None
        self._is_found = False
        self._elsewhere: str | None = None

    def places(self, pieces: pl.DataFrame, records: list[Element], owners: pl.Series) -> pl.DataFrame:
        """OWNER and LINE for each child. `records` are the elements of the pieces that are records."""
        is_record = pieces[TAG].is_null()
        own, texts = pieces[[LINE]].with_row_index(OWNER).filter(is_record), pieces[TEXT].filter(is_record)
        self._is_found |= len(owners) > 0
        if not (self._is_found or self._elsewhere):
            self._look_elsewhere(texts, records)
        return own[owners].with_columns(pl.col(LINE) + self._lines_down(texts, records, owners))

    def add_to(self, pieces: pl.DataFrame, places: pl.DataFrame, columns: list[Found]) -> pl.DataFrame:
        rows = places.with_columns(
            *(column.values.alias(cell(index)) for index, column in enumerate(columns)),
            *faults_of(dict(zip(names_of(self._child), columns, strict=True))),
        )
        return with_children(pieces, self._child, rows)

    def can_be_emptied(self, own: Extractor, kinds: Sequence["ChildElements"]) -> bool:
        """Whether it is plain what the record's paths, and its other children, need of these."""
        if not all(kind.name for kind in kinds) or any(path.is_by_place for path in self.path_set.paths):
            return False
        steps = min(self._source.steps)
        others = (min(kind._source.steps) for kind in kinds if kind is not self)
        is_nested = any(other[: len(steps)] == steps[: len(other)] for other in others)
        return not is_nested and not any(path.may_need_whole(steps) for path in own.paths)

    def empty(self, record: Element, extractor: Extractor, counted: Collection[str]) -> None:
        """Read the children that an unfinished record has so far, and keep only what was found in them.

        The first stays for the search for other spellings, and the last may be unfinished. So does any
        that holds an element with a `counted` name, or an instruction.
        """
        found = self._source.nodes(record)
        if len(found) > MAX_CHILDREN or self.name is None:
            return
        tag, kept = f"{{{EMPTIED}}}{self.name}", [etree.PI, *(f"{{*}}{name}" for name in counted)]
        whole = [
            one for one in found[1:-1] if one.tag != tag and next(one.iterdescendants(*kept), None) is None
        ]
        if not whole:
            return
        extractor.own.search_spellings_in(record)
        namespaces = namespaces_in(record.getroottree().getroot())
        for element, text in zip(
            whole, extractor.written_of(whole, namespaces, min(self._source.steps)), strict=True
        ):
            element.clear(keep_tail=True)
            element.tag = tag
            element.set(WRITTEN, text)

    def refuse_unread(self) -> None:
        """At the file's end: a path that found no child is no mere absence, if they are under another."""
        if self._elsewhere and not self._is_found:
            raise unreadable(
                f"The source of {self._child.name}, {self._child.source}, matches nothing in the file, "
                "but its records hold such elements at another path.",
                "In XML, letter case matters, and a path names each step from the record. Correct it.",
                f"The file has {self._elsewhere[:200]}.",
            )
        self.path_set.refuse_misspelled()

    def _look_elsewhere(self, texts: pl.Series, records: list[Element]) -> None:
        if self.name is None:
            return
        rows = texts.str.contains(f"(?i)[<:]{pl.escape_regex(self.name)}[\\s/>]").arg_true()
        for record in (records[row] for row in rows[:_SEARCHED_RECORDS]):
            for element in record.iterdescendants("*"):
                if plain(name_of(element)) == plain(self.name):
                    steps = [element, *element.iterancestors()]
                    self._elsewhere = "/".join(map(name_of, reversed(steps[: steps.index(record)])))
                    return

    def _lines_down(self, texts: pl.Series, records: list[Element], owners: pl.Series) -> pl.Series:
        """How far below its record's first line each child starts. libxml2 counts only to line 65,535."""
        counts = children.counts(owners, len(texts))
        is_spread = texts.str.contains("\n", literal=True) & (counts > 0)
        down = pl.repeat(0, len(owners), dtype=pl.Int64, eager=True)
        if not is_spread.any():
            return down
        name = pl.escape_regex(self.name) if self.name else r"[^\W\d][\w.-]*"
        # Each stretch runs up to a child's start tag, and the first also takes in the record's own.
        up_to = rf"(?s)(?:\A.)?.*?<(?:[\w.-]+:)?{name}[\s/>]"
        stretches = texts.filter(is_spread).str.extract_all(up_to)
        feeds = pl.element().str.count_matches("\n", literal=True).cast(pl.Int64)
        starts = stretches.list.eval(feeds.cum_sum() - pl.element().str.ends_with("\n"))
        # Elements of the name may also stand where the path does not lead.
        rows = is_spread.arg_true()
        if len(others := (starts.list.len() != counts.filter(is_spread)).arg_true()):
            listed = starts.to_list()
            for at in others:
                listed[at] = self._among(listed[at], records[rows[at]])
            starts = pl.Series(listed, dtype=starts.dtype)
        return down.scatter(is_spread.gather(owners).arg_true(), starts.explode())

    def _among(self, starts: list[int], record: Element) -> list[int]:
        named = dict(zip(record.iterdescendants(f"{{*}}{self.name or '*'}"), starts, strict=False))
        return [named.get(element, 0) for element in self._source.nodes(record)]
