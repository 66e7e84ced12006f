"""What an export writes, its request type reads back as the same records, or nothing is written."""

import io
import os
import random
import tempfile
import zipfile
from collections import Counter
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from ftran.config.request_type import RequestType, TypeSource
from ftran.config.toml import Mistake
from ftran.engine.type_check import checked
from ftran.errors import Code, FtranError
from ftran.formats.composing import Composition
from ftran.formats.reading import Reading
from ftran.records.columns import FAULT
from ftran.records.transform import Transform

TYPES = {"name": "", "amount": ", type = 'decimal'", "day": ", type = 'date'", "paid": ", type = 'boolean'"}
TYPES |= {"memo": ""}
NASTY = [
    ",",
    ";",
    "|",
    "||",
    '"',
    "\\",
    "\n",
    "\r\n",
    "\r",
    "\t",
    " ",
    "=1+1",
    '="7"',
    "é",
    "€",
    "😀",
    "<a>",
    "&",
]
NASTY += [
    "]]>",
    "TRL",
    "\nTRL,1,5",
    "\na,1,2026-01-01,true,b\n",
    "\\N",
    "_x0041_",
    "\x1a",
    "\x85",
    "\x01",
    "007",
    "9",
]


def layout(file, sources=(None,) * 5, rest="", **more):
    fields = [
        f"{{ name = '{name}'{kind}{f', source = {source!r}' if source else ''}{more.get(name, '')} }}"
        for (name, kind), source in zip(TYPES.items(), sources, strict=True)
    ]
    return f"process = false\nfields = [{', '.join(fields)}]\n{rest}\n[file]\n{file}"


def structure(tags, first, second, addendum=True):
    header, footer, opens, closes, extra = tags
    return f"""
header = {{ tag = '{header}', sequence = {first!r}, values = {{ sender = {second!r} }} }}
footer = {{ tag = '{footer}', count = {first!r}, totals = {{ amount = {second!r} }} }}
{f"addenda = [{{ tag = '{extra}', values = {{ extra = {second!r} }} }}]" * addendum}
[[groups]]
name = 'batch'
header = {{ tag = '{opens}', count = {first!r}, values = {{ batch = {second!r} }} }}
footer = {{ tag = '{closes}', totals = {{ amount = {second!r} }} }}"""


TAGS = ("HDR", "TRL", "BH", "BT", "ADD")
IN_COLUMNS = structure(TAGS, 2, 3)
SPANS = ("2-13", "14-25", "26-33", "34-38", "39-50")
IN_SPANS = structure("H9BTA", "2-6", "7-26")
CENTS = {"amount": ", implied_decimals = 2", "day": ", format = '%d%m%Y'"}
LAYOUTS = {
    "csv": layout(""),
    "csv with groups": layout("line_end = 'crlf'\nskip_lines = 1", rest=IN_COLUMNS),
    "csv without tags": layout(
        "", rest="header = { sequence = 1 }\nfooter = { sequence = 3, count = 1, totals = { amount = 2 } }"
    ),
    "semicolons": layout(
        "delimiter = ';'\ndecimal_mark = ','\nencoding = 'cp1252'\nquote = '\"'", rest=IN_COLUMNS
    ),
    "no quotes": layout(
        "delimiter = '||'\nquote = ''\ncolumn_names = false\nrecord_tag = 'D'", (2, 3, 4, 5, 6), IN_COLUMNS
    ),
    "escapes": layout("format = 'psv'\nescape = '\\'\nquote = ''\nencoding = 'utf-16'"),
    "xlsx": layout("format = 'xlsx'\nsheet = 'Out'", rest=IN_COLUMNS),
    "fixed": layout("format = 'fixed'\nrecord_tag = '6'\nrecord_length = 52", SPANS, IN_SPANS, **CENTS),
    "fixed bytes": layout("format = 'fixed'\npositions = 'bytes'", SPANS, **CENTS),
    "mainframe": layout(
        "format = 'fixed'\nrecord_tag = '6'\nrecord_prefix = 'rdw'\nencoding = 'cp037'",
        SPANS,
        IN_SPANS,
        **CENTS | {"amount": ", implied_decimals = 2, usage = 'packed'"},
    ).replace("amount = '7-26'", "amount = '7-20'"),
    "json": layout(
        "format = 'json'", ("a.name", "a.b.sum", "days[1]", None, None), structure(TAGS, "n", "v")
    ),
    "json lines": layout("format = 'json'\nextension = 'jsonl'", ("[0]", "[1]", "[2]", "[3]", "[4].memo")),
    "json path": layout(
        "format = 'json'\nrecords_path = 'data.BH.entries'", rest=structure(TAGS, "n", "v", addendum=False)
    ),
    "xml": layout(
        "format = 'xml'\nroot_tag = 'Doc'\nrecord_tag = 'Tx'\nparents = ['All', 'BH']\nnamespace = 'urn:x'",
        ("Who/@name", "Amt[@Ccy='EUR']", "Line[2]", "Line[1]", "Who/Memo | Other"),
        structure(TAGS, "@n", "V"),
    ),
}


def built(text):
    return checked(RequestType.build(TypeSource("T", text, {})), {})


def written(request_type, rows, size=1000):
    frame = pl.DataFrame(rows, dict.fromkeys(rows[0], pl.String))
    stream = io.BytesIO()
    Composition(request_type, frame.columns, 7, {}).write(
        stream, frame.iter_slices(size) if size else [], Path(tempfile.gettempdir())
    )
    return stream.getvalue()


def read(request_type, content):
    reading = Reading(io.BytesIO(content), request_type, {})
    blocks, rows = [block.records for block in reading if block.records.height], []
    for records in blocks:
        parsed = Transform(request_type, reading.layout, reading.constants).values(records)
        assert records[FAULT].null_count() == records.height and all(
            one.problem is None for one in parsed.values()
        )
        rows += pl.DataFrame({name: one.value for name, one in parsed.items()}).to_dicts()
    return rows, reading


def plainly(row):
    """A reader trims."""
    texts = {name: (value or "").strip(" \t\r\n\x85") or None for name, value in row.items()}
    return texts | {"amount": Decimal(row["amount"])}


def some_rows(request_type, draw, nasty):
    def text():
        return "".join(draw.choices([*nasty, "a", "b"], k=draw.randrange(4))) or None

    sender = text()
    rows = [
        {
            "name": text(),
            "amount": str(Decimal(draw.randrange(-(10**6), 10**7)).scaleb(-draw.randrange(3))),
            "day": draw.choice([None, "2026-02-28", "1999-12-01"]),
            "paid": draw.choice([None, "true", "false"]),
            "memo": text(),
            "sender": sender,
            "batch": draw.choice(["x", "x", "x", "y", None]),
            "extra": text(),
        }
        for _ in range(draw.randrange(1, 9))
    ]
    return [{field.name: row[field.name] for field in request_type.fields} for row in rows]


@pytest.mark.parametrize("name", LAYOUTS)
def test_what_is_written_is_read_back_as_the_same_records(name):
    request_type, draw, outcomes = built(LAYOUTS[name]), random.Random(name), Counter()
    for turn in range(5 * int(os.environ.get("FTRAN_FUZZ", 1))):
        rows = some_rows(request_type, draw, draw.sample(NASTY, 4) if turn else [])
        try:
            content = written(request_type, rows, draw.choice([3, 9]))
        except FtranError as error:
            assert turn and error.code is Code.CANNOT_EXPORT, error.message
            outcomes["refused"] += 1
            continue
        found, reading = read(request_type, content)
        assert [*map(plainly, found)] == [*map(plainly, rows)], content
        assert reading.sequence == ("7" if request_type.header else None)
        outcomes["same"] += 1
    assert outcomes["same"]
    assert read(request_type, written(request_type, [dict.fromkeys(rows[0])], size=0))[0] == []


ROW = {"name": "a", "amount": "1.5", "day": "2026-01-02", "paid": "t", "memo": "b"}


@pytest.mark.parametrize(
    ("name", "change", "why"),
    [
        ("fixed", {"name": "x" * 13}, "In record 2, name is too wide for positions 2-13"),
        ("fixed", {"amount": "12345678901"}, "amount is too wide"),
        ("fixed", {"amount": "1.005"}, "amount would lose something"),
        ("fixed", {"memo": "b\n6forged"}, "memo has a line end"),
        ("fixed", {"sender": "other"}, "sender is not as in record 1"),
        ("fixed bytes", {"name": "é" * 7}, "name is too wide"),
        ("fixed bytes", dict.fromkeys(ROW), "would be empty"),
        ("mainframe", {"memo": "€"}, "memo has a character that cp037 lacks"),
        ("no quotes", {"memo": "b||c"}, "memo has a line end or the delimiter"),
        ("no quotes", {"name": "b|"}, "name has a line end or the delimiter"),
        ("csv", {"memo": "b\nc,1,2026-01-01,true,d"}, "lines that look like records"),
        ("csv", {"amount": "1e+20"}, "amount is in exponent form"),
        ("csv", {"day": "2026-01-02 03:04:05"}, "day has a time of day"),
        ("csv with groups", {"name": " TRL"}, "name would be read as the tag"),
        ("xlsx", {"memo": "x" * 40_000}, "memo is longer than"),
        ("xml", {"memo": "\x01"}, "memo has a control character"),
    ],
)
def test_a_value_that_could_shift_or_forge_a_record_stops_the_file(name, change, why):
    row = ROW | {"sender": "s", "batch": "b", "extra": None}
    with pytest.raises(FtranError) as caught:
        written(built(LAYOUTS[name]), [row, row | change])
    assert caught.value.code is Code.CANNOT_EXPORT and why in caught.value.message


def test_lines_are_laid_out_as_the_type_says_and_no_cell_is_a_formula():
    rows = [
        ROW | {"sender": "s", "batch": batch, "extra": extra} for batch, extra in (("x", None), ("y", "e"))
    ]
    blocked = built(LAYOUTS["fixed"] + "\nblock_lines = 5\npadding = '#'")
    assert [line.rstrip() for line in written(blocked, rows).decode().split("\n")] == [
        *("H00007s", "B00001x", "6a           00000000015002012026true b", "T     00000000000000000150"),
        *("B00001y", "6a           00000000015002012026true b", "A     e", "T     00000000000000000150"),
        *("90000200000000000000000300", "#" * 52, ""),
    ]
    workbook = zipfile.ZipFile(io.BytesIO(written(built(LAYOUTS["xlsx"]), [rows[0] | {"name": "=1+1"}])))
    sheet = workbook.read("xl/worksheets/sheet1.xml")
    assert b"<t>=1+1</t>" in sheet and b"<f>" not in sheet
    moments = built(
        "process = false\nfields = [{ name = 'at', type = 'timestamptz', format = '%d.%m.%y %H:%M:%S.%f%z' }]"
    )
    assert written(moments, [{"at": "2026-01-02 03:04:05.6+05:30"}]) == b"at\n02.01.26 03:04:05.600000+0530\n"
    with pytest.raises(FtranError, match="would lose something"):
        written(moments, [{"at": "1950-01-02 03:04:05+00"}])


def test_a_column_may_be_left_out_or_left_over_but_both_at_once_are_a_slip():
    request_type = built(LAYOUTS["csv"])
    assert written(request_type, [{"NAME": "a"}]) == b"name,amount,day,paid,memo\na,,,,\n"
    assert written(request_type, [ROW | {"id": "1"}]).endswith(b"\na,1.5,2026-01-02,true,b\n")
    with pytest.raises(Mistake, match=r"no column amount\. It has amont"):
        written(request_type, [{"name": "a", "amont": "1"}])


@pytest.mark.parametrize(
    ("name", "where", "first", "second"),
    [
        ("csv with groups", "tag = 'C'", 2, 3),
        ("fixed", "tag = 'C'", "2-13", "14-40"),
        ("json", "source = 'a.parts'", "invoice.id", "part"),
        ("xml", "source = 'Who/Part'", "@id", "."),
    ],
)
def test_children_are_written_with_their_record_to_the_last_digit(name, where, first, second):
    fields = f"{{ name = 'invoice', source = {first!r} }}, "
    fields += f"{{ name = 'part', source = {second!r}, type = 'decimal' }}"
    text = f"{LAYOUTS[name]}\n[[children]]\nname = 'parts'\n{where}\nfields = [{fields}]\n"
    request_type, row = built(text), ROW | {"sender": "s", "batch": "b", "extra": "e"}
    large = "12345678901234567.89"
    two = f'[{{"invoice": "<\\"a\\": 1,é", "part": {large}}}, \n {{"invoice": null, "part": -1.50}}]'
    arrays = [two, None, "[null]", "[]", '[{"invoice": "007"}]']
    content = written(request_type, [row | {"parts": array} for array in arrays], size=2)
    reading = Reading(io.BytesIO(content), request_type, {})
    records = pl.concat(block.records for block in reading)
    found = Transform(request_type, reading.layout, reading.constants).children(records, "parts")
    assert found.rows["#owner"].to_list() == [0, 0, 4] and records[FAULT].null_count() == 5
    assert found.parsed["invoice"].value.to_list() == ['<"a": 1,é', None, "007"]
    assert found.parsed["part"].value.to_list() == [large, "-1.50", None]
    with pytest.raises(FtranError, match="amount is not the sum of"):
        written(built(text + "sums = { part = 'amount' }"), [row | {"parts": '[{"part": 1.49}]'}])
    for array, words in {'[{"invoyce": 1}]': "It has invoyce", '[{"part": [1]}]': "not a JSON array"}.items():
        with pytest.raises(Mistake, match=words):
            written(request_type, [row | {"parts": array}])
