"""The workbook that people fill in: a sheet for the records, and one that explains its columns."""

from collections.abc import Sequence
from math import ceil
from typing import Any, BinaryIO

from ftran.config.request_type import RequestType, has_template, template_fields, template_names
from ftran.config.type_spec import Field
from ftran.errors import Code, FtranError
from ftran.formats.xlsx.package import GUIDE_SHEET, Mark
from ftran.formats.xlsx.workbook import SHEET_ROWS
from ftran.formats.xlsx.writer import AS_TEXT, add_sheet, new_workbook
from ftran.reports.field_words import allowed_in_words, choices_of, is_required, need_in_words

HEADING = AS_TEXT | {"bold": True, "border": 1, "border_color": "#BFC7D1", "valign": "vcenter"}
TITLE = {"bold": True, "font_size": 16}
OPTIONAL = HEADING | {"bg_color": "#E4E9F0"}
WRAPPED = AS_TEXT | {"text_wrap": True, "valign": "top", "align": "left", "indent": 1}

_REQUIRED = HEADING | {"bg_color": "#1F3864", "font_color": "#FFFFFF"}
_LISTS_SHEET = "ftran lists"
_GUIDE_COLUMNS = {"Column": 28, "Needed": 30, "What it is": 54, "What is allowed": 70}
_LINE_HEIGHT = 15
_MAX_ROW_HEIGHT = 400
_MAX_TITLE, _MAX_PROMPT = 32, 255  # Excel's limits.
_STEPS = (
    "Fill in the first sheet, one row for each change. Leave its column names as they are.",
    "Columns with a dark heading are required. Select a cell to see what it takes.",
    "Cells are text, so 007 stays 007. When you paste, paste values only.",
)


def write(stream: BinaryIO, request_type: RequestType) -> None:
    require_template(request_type)
    names, fields = template_names(request_type), template_fields(request_type)
    with new_workbook(stream) as workbook:
        lay_out(workbook, request_type, names, fields, Mark(request_type.code), _STEPS)


def require_template(request_type: RequestType) -> None:
    if not has_template(request_type):
        raise FtranError(
            Code.INVALID_CONFIG,
            f"{request_type.code} has no template.",
            'That needs xlsx in [file], as format or also = ["xlsx"], with fields and column names, '
            "and without a header, footer or record_tag.",
        )


def lay_out(
    workbook: Any,
    request_type: RequestType,
    names: Sequence[str],
    fields: Sequence[Field | None],
    mark: Mark,
    steps: Sequence[str],
) -> Any:
    """Returns the sheet for the records, written up to its column names."""
    mark.put(workbook)
    wanted = request_type.file.sheet
    sheet = add_sheet(workbook, request_type, wanted if isinstance(wanted, str) else "Records")
    name_columns(workbook, sheet, names, fields, request_type.file.skip_lines)
    columns = [(index, names[index], field) for index, field in enumerate(fields) if field]
    _add_guide(workbook, request_type, [(name, field) for _, name, field in columns], steps)
    lists = workbook.add_worksheet(_LISTS_SHEET)
    lists.hide()
    listed = 0
    for index, name, field in columns:
        allowed = allowed_in_words(field, request_type)
        prompt = f"{need_in_words(field, request_type)}. {allowed}"
        rule = {"validate": "any", "input_title": name[:_MAX_TITLE], "input_message": _fitted(prompt)}
        if choices := choices_of(field):
            for row, choice in enumerate(choices, listed):
                lists.write_string(row, 0, choice)
            source = f"='{_LISTS_SHEET}'!$A${listed + 1}:$A${listed + len(choices)}"
            listed += len(choices)
            # Only a warning, since #CLEAR and other spellings may be valid too.
            rule |= {"validate": "list", "source": source, "error_type": "warning"}
            rule["error_message"] = _fitted(allowed)
        sheet.data_validation(request_type.file.skip_lines + 1, index, SHEET_ROWS - 1, index, rule)
    return sheet


def name_columns(
    workbook: Any, sheet: Any, names: Sequence[str], fields: Sequence[Field | None], row: int = 0
) -> None:
    as_text, required, optional = map(workbook.add_format, (AS_TEXT, _REQUIRED, OPTIONAL))
    sheet.set_row(row, 24)
    for index, (name, field) in enumerate(zip(names, fields, strict=True)):
        sheet.set_column(index, index, min(max(len(name) + 4, 14), 50), as_text)
        sheet.write_string(row, index, name, required if field and is_required(field) else optional)
    sheet.freeze_panes(row + 1, 1)
    sheet.ignore_errors({"number_stored_as_text": f"A1:XFD{SHEET_ROWS}"})
    fit_to_page(sheet)


def height_for(texts: Sequence[str], widths: Sequence[int]) -> int:
    """Of a row of wrapped texts, which not every spreadsheet works out on opening."""
    lines = (
        sum(ceil(len(line) * 1.05 / width) or 1 for line in text.split("\n"))
        for text, width in zip(texts, widths, strict=True)
    )
    return min(max(lines) * _LINE_HEIGHT + 2, _MAX_ROW_HEIGHT)


def _add_guide(
    workbook: Any, request_type: RequestType, columns: list[tuple[str, Field]], steps: Sequence[str]
) -> None:
    guide = workbook.add_worksheet(GUIDE_SHEET)
    guide.hide_gridlines(2)
    fit_to_page(guide)
    widths = list(_GUIDE_COLUMNS.values())
    for index, width in enumerate(widths):
        guide.set_column(index, index, width)
    guide.write_string(0, 0, request_type.code, workbook.add_format(TITLE))
    lines = [request_type.description, "", *steps, ""]
    for row, line in enumerate(lines, 1):
        guide.write_string(row, 0, line)
    heading = workbook.add_format(OPTIONAL | {"align": "left", "indent": 1})
    for index, title in enumerate(_GUIDE_COLUMNS):
        guide.write_string(len(lines) + 1, index, title, heading)
    ruled = WRAPPED | {"bottom": 1, "bottom_color": "#D9DEE5"}
    plain, bold = workbook.add_format(ruled), workbook.add_format(ruled | {"bold": True})
    for row, (name, field) in enumerate(columns, len(lines) + 2):
        need, allowed = need_in_words(field, request_type), allowed_in_words(field, request_type)
        texts = (name, need, field.description, allowed)
        guide.set_row(row, height_for(texts, widths))
        for index, text in enumerate(texts):
            guide.write_string(row, index, text, bold if index < 2 and is_required(field) else plain)


def fit_to_page(sheet: Any) -> None:
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)


def _fitted(prompt: str) -> str:
    return prompt if len(prompt) <= _MAX_PROMPT else f"{prompt[: _MAX_PROMPT - 3]}..."
