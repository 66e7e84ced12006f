"""Workbooks for the pack bbu, filled in as a data steward would."""

import io

from ftran.config.request_type import RequestType
from ftran.config.template_columns import template_fields, template_names
from ftran.formats.xlsx_mark import Mark
from ftran.formats.xlsx_writer import new_workbook
from ftran.reports import template

FACILITY = "BLK_UPDATE_FACILITY"

Row = dict[str, str]
"""By the names of the fields."""


def facility(code: str, name: str, country: str, city: str = "", **more: str) -> Row:
    return {"facility_code": code, "name": name, "country_code": country, "city": city, "status": "A"} | more


DEPOT_MOVE = [
    facility("FAC001", "Example Depot North", "NL", "Amsterdam", postal_code="1000 AA", street_number="12"),
    facility("FAC004", "Example Terminal", "DE", "Hamburg", customer_code="CUST003", action="LINK"),
    facility("FAC005", "Sample Yard", "XX", "Leeds"),
]


def filled(request_type: RequestType, rows: list[Row]) -> bytes:
    names, fields, stream = template_names(request_type), template_fields(request_type), io.BytesIO()
    with new_workbook(stream) as workbook:
        sheet = template.lay_out(workbook, request_type, names, fields, Mark(request_type.code), ())
        for number, row in enumerate(rows, 1):
            values = {"sequence_number": str(number)} | row
            for column, field in enumerate(fields):
                if field and (text := values.get(field.name)):
                    sheet.write_string(number, column, text)
    return stream.getvalue()
