"""Runs lxml so that nothing is fetched, and puts its errors in the user's terms."""

import re
from collections.abc import Callable
from typing import Any

from lxml import etree

from ftran.errors import FtranError
from ftran.formats.json_xml_frames import too_deep
from ftran.formats.pieces import MAX_NESTING, unreadable
from ftran.formats.xml_paths import Element

_TOO_DEEP = etree.XPath("*" + "/*" * (MAX_NESTING - 1))


def options(doctype: str) -> dict[str, Any]:
    return {
        "resolve_entities": "internal",
        "load_dtd": False,
        "no_network": True,
        "collect_ids": True,
        "remove_comments": True,
        # Without it a value must be under 10 MB. With entities, libxml2's own limits stay on.
        "huge_tree": "<!ENTITY" not in doctype,
    }


def parse(body: str, doctype: str, line_in_file: Callable[[int], int]) -> Element:
    """Parse text that was put together from pieces."""
    parser: etree.XMLParser = etree.XMLParser(**options(doctype), remove_pis=True)
    try:
        return etree.fromstring((doctype + body).encode(), parser)
    except etree.XMLSyntaxError as error:
        raise malformed(error, line_in_file(max(1, (error.lineno or 1) - doctype.count("\n")))) from None


def too_deep_in(element: Element) -> Element | None:
    found: list[Element] = _TOO_DEEP(element)
    return found[0] if found else None


def malformed(error: etree.XMLSyntaxError, line: int, *, at_end: bool = False) -> FtranError:
    if "Excessive depth" in error.msg:
        return too_deep(line)
    if "amplification" in error.msg:
        return unreadable(
            "The file's entities would make it many times larger.", "Ask the sender for a file without them."
        )
    # The parser's words quote the file, and its line numbers are not always the file's.
    said = re.sub(r",? line [0-9]+(?:, column [0-9]+)?", "", error.msg).strip()
    return unreadable(
        f"The file is not well-formed XML at line {line}." + " It may have been cut short." * at_end,
        "Ask the sender to check the export and drop the file again.",
        f"The parser says: {said[:300]}.",
    )
