"""Posts as XML. Values go into the template's tree rather than its text, so they cannot become markup."""

import string
from collections.abc import Iterator
from copy import deepcopy

import msgspec
import polars as pl
from lxml import etree

from ftran.config import toml
from ftran.config.toml import Mistake, nearest
from ftran.errors import RecordCode
from ftran.records import failures
from ftran.records.columns import RECORD_NO
from ftran.services.http_body import Result

_EACH = "ftran-each"
_KEY = "idempotency_key"
_NOT_IN_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"


class _Text(string.Template):
    idpattern = r"[^\W\d]\w*"  # A field's name may have letters beyond ASCII.


class XmlBody:
    media_type = "application/xml"

    def __init__(self, file_name: str, template: str, names: list[str]) -> None:
        with toml.naming(f"request_types/{file_name}"):
            self._root = _template_tree(template)
            (record,) = _marked(self._root)
            used = _placeholders(record)
            for name in sorted(used - {*names, _KEY, "record_no"}):
                raise Mistake(f"${{{name}}} is no field.", nearest(name, [*names, _KEY, "record_no"]))
            if _KEY not in used or _KEY in names:
                raise Mistake(
                    f"the record needs ${{{_KEY}}}, and no field may have that name.",
                    "A post can be repeated: the key is how the endpoint knows a record that it has.",
                )
            if _placeholders(self._filled([])):
                raise Mistake(f"a placeholder is outside the element with {_EACH}.", "Write $$ for a $.")
        self._names = [name for name in names if name in used]

    def unfit(self, records: pl.DataFrame) -> pl.DataFrame:
        return failures.joined(
            failures.of(
                records.filter(pl.col(name).str.contains(_NOT_IN_XML)),
                RecordCode.DOES_NOT_FIT,
                "holds a control character, which XML cannot carry",
                field=pl.lit(name),
            )
            for name in self._names
        )

    def write(self, records: pl.DataFrame, keys: list[str]) -> bytes:
        texts = (pl.col(name).fill_null("") for name in self._names)
        rows = records.select(*texts, pl.Series(_KEY, keys), record_no=pl.col(RECORD_NO).cast(pl.String))
        return etree.tostring(self._filled(rows.to_dicts(), {}), encoding="utf-8", xml_declaration=True)

    def read(self, answer: bytes) -> list[Result] | None:
        try:
            root = etree.fromstring(answer, etree.XMLParser(resolve_entities=False, remove_comments=True))
            found = [
                {name: _child_text(result, name) for name in Result.__struct_fields__}
                for result in root.iter("{*}result")
            ]
            return None if root.getroottree().docinfo.doctype else msgspec.convert(found, list[Result])
        except (etree.XMLSyntaxError, msgspec.ValidationError):
            return None

    def _filled(self, rows: list[dict[str, str]], around: dict[str, str] | None = None) -> etree._Element:
        """With `around`, the text outside the records is filled too, which turns its $$ into $."""
        root = deepcopy(self._root)
        (mark,) = _marked(root)
        model = deepcopy(mark)
        del model.attrib[_EACH]
        model.tail = None
        mark.clear(keep_tail=True)
        if around is not None:
            _fill(root, around)
        for row in rows:
            mark.addprevious(_fill(deepcopy(model), row))
        mark.tag = _EACH
        etree.strip_elements(root, _EACH, with_tail=False)
        return root


def _template_tree(template: str) -> etree._Element:
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(template.encode(), parser)
    except etree.XMLSyntaxError as error:
        raise Mistake(
            f"it is not well-formed XML: {error.msg}.", "Correct that line of the template."
        ) from None
    if root.getroottree().docinfo.doctype:
        raise Mistake("it has a DOCTYPE.", "Remove it, and write its entities out.")
    if len(_marked(root)) != 1 or _EACH in root.attrib:
        raise Mistake(
            f"exactly one element below the root must have the attribute {_EACH}.",
            f'Add {_EACH}="record" to the element that is repeated for each record.',
        )
    if not all(_Text(text).is_valid() for text in _texts(root)):
        raise Mistake("it has a $ that starts no placeholder.", "Write ${field}, or $$ for a $.")
    return root


def _marked(root: etree._Element) -> list[etree._Element]:
    return [element for element in root.iter("*") if _EACH in element.attrib]


def _texts(top: etree._Element) -> Iterator[str]:
    yield from top.itertext()
    for element in top.iter("*"):
        yield from element.attrib.values()


def _placeholders(top: etree._Element) -> set[str]:
    return {name for text in _texts(top) for name in _Text(text).get_identifiers()}


def _fill(top: etree._Element, values: dict[str, str]) -> etree._Element:
    for element in top.iter("*"):
        element.text = element.text and _Text(element.text).substitute(values)
        element.tail = element.tail and _Text(element.tail).substitute(values)
        for name, text in element.items():
            element.set(name, _Text(text).substitute(values))
    return top


def _child_text(result: etree._Element, name: str) -> str | None:
    return (result.findtext(f"{{*}}{name}") or "").strip() or None
