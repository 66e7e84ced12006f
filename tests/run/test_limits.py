"""Past each limit in docs/reference/limits.md: a clear refusal in bounded memory, by every way in."""

import gzip
import json
import struct

import pytest

from tests.fixtures.memory import measured
from tests.formats.xlsx_samples import parts_of, workbook, zipped

MB = 2**20
FIELDS = 'process = false\nfields = [{ name = "id" }]\n'
LONG, WIDE, DEEP, MANY = "16 MB", "1,000 columns", "100 levels", "1,000,000 "


def packed(start, repeated, megabytes, end=b""):
    """A gzip may be many joined, so a large file costs one megabyte's packing."""
    middle = gzip.compress(repeated * (MB // len(repeated)), 1)
    return gzip.compress(start) + middle * megabytes + gzip.compress(end)


def listing(files):
    """A zip that is nothing but its list of files."""
    entry = b"PK\1\2" + bytes(24) + b"\1" + bytes(17) + b"a"
    end = struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 1, 1, len(entry) * files, 4, 0)
    return b"PK\3\4" + entry * files + end


def book(rows='<row><c t="s"><v>0</v></c></row><row><c><v>1</v></c></row>', stated=None, **changed):
    """`stated` is a part and the size that the zip's list gives it."""
    parts = parts_of(rows, strings="<si><t>id</t></si>", formats=changed.pop("formats", ()))
    parts |= {"[Content_Types].xml": "", **{f"xl/{name}.xml": xml for name, xml in changed.items()}}
    data = bytearray(zipped(parts))
    if stated:
        struct.pack_into("<L", data, data.rindex(f"xl/{stated[0]}.xml".encode()) - 22, stated[1])
    return bytes(data)


def delimited():
    yield LONG, packed(b"id\n", b"x", 40)
    yield LONG, packed(b'id\n"', b"a line of an open quote\n", 20)
    yield LONG, packed(b'id\n"', b"\n", 17)
    yield WIDE, packed(b"id\n", b"x,", 4, b"\n")
    yield WIDE, packed(b"id,", b'"x",', 4, b"\n1\n")
    yield "once unpacked", packed(b"id\n", b"x\n", 2000)
    yield "list of its files", listing(100_000)


def fixed():
    yield LONG, packed(b"", b"x", 40)
    yield MANY, packed(b"1\n", b"7\n", 20)


def in_json():
    yield LONG, packed(b'[{"id": "', b"x", 40)
    yield LONG, packed(b'{"id": 1}\n', b"x", 40)
    yield MANY, packed(b'[{"id": [', b"[],", 40)
    yield MANY, packed(b'{"id": 1}\n{"x": [', b"1,", 12, b"1]}")
    yield DEEP, packed(b"", b"[", 40)
    yield DEEP, packed(b'{"id": 1}\n{"id": "', b"\\n", 12, b'", "x": ' + b"[" * 101)


def in_xml():
    yield LONG, packed(b"<d><r><id>", b"x", 40)
    yield LONG, packed(b"<d><!--", b"x", 40)
    yield MANY, packed(b"<d><r>", b"<a/>", 15, b"</r></d>")
    yield MANY, packed(b"<d><r", b' a=""', 15, b"/></d>")
    yield DEEP, packed(b"<d>", b"<a>", 40)
    yield DEEP, b"<d><r>" + b"<a>" * 100 + b"</a>" * 100 + b"</r></d>"
    yield "no root element", packed(b"<!--", b"x", 2, b"--><d/>")
    yield "not well-formed", b'<!DOCTYPE d SYSTEM "' + b"<?" * 45_000 + b'"><d>'


def in_xlsx():
    yield "a row", book(f'<row><c t="str"><v>{"x" * 24 * MB}</v></c></row>')
    yield WIDE, book("<row>" + "<c><v>1</v></c>" * 1001 + "</row>")
    yield "100 deep", book("<row>" + "<x>" * MB)
    yield "unpacks to more", book(stated=("sheet", 2**31))
    yield "strings or styles", book(stated=("strings", 513 * MB))
    yield "strings or styles", book(stated=("styles", 65 * MB))
    yield MANY, book(styles="<s><cellXfs>" + '<xf a="" b="" c="" d=""/>' * 250_000)
    yield "1,000 sheets", book(workbook=f"<w><sheets>{'<sheet/>' * 1001}</sheets></w>")
    yield "number format", book(formats=["0-" * MB])
    yield "list of its files", listing(100_000)


FORMATS = {
    "csv": (delimited, f"{FIELDS}[file]\nmax_file_bytes = {48 * MB}"),
    "txt": (
        fixed,
        'process = false\nfields = [{ name = "id", source = "1-1" }]\naddenda = [{ tag = "7" }]\n'
        '[file]\nformat = "fixed"',
    ),
    "json": (in_json, f'{FIELDS}[file]\nformat = "json"'),
    "xml": (in_xml, f'{FIELDS}[file]\nformat = "xml"\nrecord_tag = "r"'),
    "xlsx": (in_xlsx, f'{FIELDS}[file]\nformat = "xlsx"'),
}


@pytest.mark.parametrize("extension", FORMATS)
def test_a_file_past_a_limit_is_refused_in_bounded_memory(site, extension):
    cases, toml = FORMATS[extension]
    site.request_type(toml)
    sayings = []
    for number, (saying, content) in enumerate(cases()):
        site.drop(f"{number}.{extension}", content)
        sayings.append(saying)
    done, peak = measured(site, *site.run_arguments())
    assert done.exit == 3, done.stderr
    assert {file["error_code"] for file in done.json["files"]} <= {"UNREADABLE", "TOO_LARGE"}
    messages = site.sql("SELECT error_message FROM ftran.file_request ORDER BY file_name")
    for saying, (message,) in zip(sayings, messages, strict=True):
        assert saying in message
    assert peak < 600


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_the_master_limit_holds_once_unpacked_by_every_way_in(site, portal, tmp_path, extension):
    site.configure("max_file_bytes = 50_000")
    site.request_type(f'{FIELDS}[file]\nformat = "{extension}"')
    path = tmp_path / f"large.{extension}"
    if extension == "csv":
        site.drop("small.csv", "id\n1\n")
        path.write_bytes(packed(b"id\n", b"1\n", 1))
    else:
        site.drop("small.xlsx", workbook([["id"], ["1"]]))
        path.write_bytes(workbook([["id"], *[["1"]] * 3000]))
    assert path.stat().st_size < 50_000
    assert site.run().exit == 0
    site.drop(path.name, path.read_bytes())
    for arguments in (
        site.run_arguments(),
        ["plan", "--request-type", "T", path],
        ["upload", "--request-type", "T", path],
        ["correct", 1, path],
    ):
        assert "TOO_LARGE" in site.ftran(*arguments).output, arguments
    upload = {"file": (path.name, path.read_bytes())}
    assert "TOO_LARGE" in portal.api("uploader").post("/api/request-types/T/files", files=upload).text
    assert site.sql("SELECT count(*) FROM ftran.file_request_detail") == [(1,)]


def test_a_post_past_a_limit_applies_nothing(site, portal):
    site.request_type(FIELDS)
    api = portal.api("uploader")
    dense = api.post("/api/ingest/T", content=b'{"records": [{"id": [' + b"1," * 7 * MB + b"1]}]}")
    assert (dense.status_code, "1,100,000 values" in dense.text) == (413, True)
    deep = api.post("/api/ingest/T", json={"records": [{"id": json.loads("[" * 101 + "]" * 101)}]})
    assert (deep.status_code, DEEP in deep.text) == (422, True), deep.text
    assert site.sql("SELECT count(*) FROM ftran.file_request_detail") == [(0,)]
