"""Checks that an XML file's records are where its request type expects them, and that none is missed."""

import re

from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.formats.pieces import FILLER, unreadable
from ftran.formats.xml_markup import ASIDE, PREFIX, REST_OF_TAG, local, tags_in
from ftran.formats.xml_paths import Element
from ftran.formats.xml_scanner import Scanner, Stretch

_FIRST_STEP = re.compile(r"(?:[\w.-]+:)?(\w[\w.-]*)")
_START_TAG = re.compile(f"<(?:{ASIDE}|{_FIRST_STEP.pattern})")


class Placement:
    def __init__(self, request_type: RequestType, scanner: Scanner) -> None:
        root_tag, root = request_type.file.root_tag, scanner.prolog.root
        if root_tag and local(root_tag) != root:
            raise unreadable(
                f"The file's root element is not {root_tag}, which root_tag names.",
                "Check that the file is of this request type, and root_tag under [file].",
                f"It is {root[:100]}.",
            )
        self._record_tag = local(request_type.file.record_tag or "")
        letters = "[-_]?".join(map(re.escape, re.sub("[-_]", "", self._record_tag)))
        self._other_spelling = re.compile(rf"<(?:{ASIDE}|{PREFIX}((?i:{letters})){REST_OF_TAG})")
        self._other_spellings: dict[str, int] = {}
        self._records_at_top = int(scanner.root_is_record)
        self._groups: dict[str, Element | None] = dict.fromkeys(
            group.header.tag for group in request_type.groups
        )
        self._around = {root}
        # A stated count shows missed records by itself.
        is_counted = any(control.count for control in request_type.file_controls)
        steps = (_FIRST_STEP.match(str(field.locator)) for field in request_type.located_fields)
        self._field_elements = set() if is_counted else {step[1] for step in steps if step}
        self._seen_elements: set[str] = set()
        self.holders = ""
        """The names of the elements between the root and the first record."""

    def check(self, stretch: Stretch, nodes: list[Element]) -> None:
        for mark, node in zip(stretch.marks, nodes, strict=True):
            line = stretch.lines[mark.row]
            if mark.tag in self._groups:
                self._groups[mark.tag] = node.getnext() if mark.is_open else node.getparent()
            if mark.tag:
                continue
            ancestors = list(node.iterancestors())
            self._records_at_top -= 0 if ancestors else mark.count
            if self._records_at_top < 0:
                raise unreadable(
                    f"The file has a record outside its root element, on or after line {line}.",
                    "It may be two files joined. Ask the sender to check the export.",
                )
            names = [local(str(ancestor.tag)) for ancestor in ancestors[:-1]]
            self._around.update(names)
            self.holders = self.holders or " ".join(names) + " "
            for tag, group in self._groups.items():
                if group not in ancestors:
                    raise FtranError(
                        Code.NO_HEADER,
                        f"The record on line {line} of the file has no {tag} around it or before it in its "
                        "own part of the file.",
                        "Ask the sender to check the export, or correct the group's tag.",
                    )
        for line, tag_of_row, text in zip(stretch.lines, stretch.tags, stretch.texts, strict=True):
            if tag_of_row == FILLER and not self.holders:
                names = [found[1] for found in tags_in(text, _START_TAG, 0, len(text))]
                self._seen_elements |= self._field_elements.intersection(names)
            if tag_of_row == FILLER and len(self._other_spellings) < 100:
                for found in tags_in(text, self._other_spelling, 0, len(text)):
                    if found[1] != self._record_tag and found[1] not in self._other_spellings:
                        self._other_spellings[found[1]] = line + text.count("\n", 0, found.start())

    def finish(self) -> None:
        for name, line in self._other_spellings.items():
            if name not in self._around:
                raise unreadable(
                    f"Line {line} of the file has the record_tag {self._record_tag} in another spelling.",
                    "In XML, letter case matters. Correct record_tag, or have the file corrected.",
                    f"It has {name}.",
                )
        if not self.holders and 2 * len(self._seen_elements) > len(self._field_elements):
            raise unreadable(
                f"The file has no {self._record_tag}, which record_tag names, but it has the fields' "
                f"elements, such as {min(self._seen_elements)}.",
                "Set record_tag under [file] to the element around each record.",
            )
