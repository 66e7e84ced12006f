"""What a workbook's sheets share: their list, the strings, the styles and the calendar."""

from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import polars as pl

from ftran.config.toml import nearest
from ftran.formats.pieces import unreadable
from ftran.formats.xlsx_markup import STRINGS, plain_blocks, unescaped
from ftran.formats.xlsx_package import SAVE_AGAIN, Package, damaged, too_large
from ftran.formats.xlsx_styles import Style, read_styles

MAX_STRINGS_BYTES = 512 * 2**20
"""The shared strings are the one part that is held in memory."""

_MAX_SHEETS = 1_000
_TRUE = ("1", "true")


@dataclass(frozen=True)
class Sheet:
    number: int
    name: str
    part: str
    visible: bool
    has_cells: bool
    """A chart on a tab of its own has none."""


class Workbook:
    def __init__(self, stream: BinaryIO, max_bytes: int) -> None:
        self.package = Package(stream, max_bytes)
        main = dict(self.package.links("").values()).get("officeDocument", "xl/workbook.xml")
        if main not in self.package or main.lower().endswith(".bin"):
            raise unreadable(
                "The file is a zip, but no xlsx workbook. It may be .ods or .xlsb under another name.",
                SAVE_AGAIN,
            )
        links = self.package.links(main)
        found = self.package.elements(main, "sheets/sheet", "workbook/workbookPr", "workbook/calcPr")
        self._parts = dict(links.values())
        if len(found["sheets/sheet"]) > _MAX_SHEETS:
            raise too_large(f"The workbook has more than the limit of {_MAX_SHEETS:,} sheets.")
        self.sheets = []
        for number, sheet in enumerate(found["sheets/sheet"], 1):
            kind, part = links.get(sheet.get("id", ""), ("worksheet", ""))
            visible = sheet.get("state", "visible") not in ("hidden", "veryHidden")
            self.sheets.append(Sheet(number, sheet.get("name", ""), part, visible, kind == "worksheet"))
        if not self.sheets:
            raise unreadable("The file has no sheets, so it is no xlsx workbook.", SAVE_AGAIN)
        self.epoch = (
            1904 if any(each.get("date1904") in _TRUE for each in found["workbook/workbookPr"]) else 1900
        )
        # Libraries that cannot work formulas out store 0, and ask the spreadsheet to do so on opening.
        self.never_calculated = any(each.get("fullCalcOnLoad") in _TRUE for each in found["workbook/calcPr"])

    @property
    def visible_sheets(self) -> list[Sheet]:
        return [sheet for sheet in self.sheets if sheet.visible and sheet.has_cells]

    def sheet(self, wanted: int | str | None) -> Sheet:
        """By name, by number from 1, or else the first visible one."""
        sheets = [sheet for sheet in self.sheets if sheet.has_cells]
        if wanted is None:
            matches = self.visible_sheets
        elif isinstance(wanted, int):
            matches = [sheet for sheet in sheets if sheet.number == wanted]
        else:
            matches = [sheet for sheet in sheets if sheet.name == wanted]
            alike = [sheet for sheet in sheets if _folded(sheet.name) == _folded(wanted)]
            matches = matches or (alike if len(alike) == 1 else [])
        if not matches:
            names = [sheet.name for sheet in sheets]
            closest = f" {nearest(wanted, names)}" if isinstance(wanted, str) and names else ""
            raise unreadable(
                "The workbook has no visible sheet."
                if wanted is None
                else f"The workbook has no sheet {wanted}.",
                "Set `sheet` in the request type's [file] to a sheet's name, or its number from 1.",
                f"Its sheets are: {', '.join(names[:20])}.{closest}",
            )
        return matches[0]

    @cached_property
    def styles(self) -> dict[int, Style]:
        return read_styles(self.package, self._parts["styles"]) if "styles" in self._parts else {}

    def strings(self, indexes: pl.Series) -> pl.Series:
        """The shared strings that cells point to."""
        numbers = indexes.str.strip_chars().cast(pl.UInt32, strict=False)
        if numbers.has_nulls() or (numbers >= len(self._strings)).any():
            raise damaged("a cell points to a text that it does not have")
        return self._strings.gather(numbers)

    @cached_property
    def _strings(self) -> pl.Series:
        if "sharedStrings" not in self._parts:
            return pl.Series(dtype=pl.String)
        texts = [pl.Series(dtype=pl.String)]
        for block in plain_blocks(
            self.package.blocks(self._parts["sharedStrings"], MAX_STRINGS_BYTES), STRINGS
        ):
            items = pl.Series([block]).str.split("<si>").explode()[1:]
            texts.append(unescaped(items.str.extract("^<t[^>]*>([^<]*)")))
        return pl.concat(texts, rechunk=True)


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())
