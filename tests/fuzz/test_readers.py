"""Any file gives records or a refusal: the same by every path, and what a plain parser gives."""

import csv
import io
import json
import re
import sys
from contextlib import suppress
from unittest.mock import patch

import pytest

from ftran.formats.json import scanner
from ftran.formats.xlsx import workbook
from ftran.records.columns import FAULT, LINE, cell
from tests.formats import xlsx_samples
from tests.formats.samples import read, refusal, request_type
from tests.fuzz.mutation import fuzzed, mutated, outcome

ANY = [*"\n\r \t\0\x1a\x85\xa0\ufeff\u2028é😀09-.", "\r\n"]
CSV = [*ANY, *',,,""";|\\', '""', '","', "\nH,", "\nG,", "\nA,", "\nT,"]
JSON = [*ANY, *'{}[],:""\\', "},{", "}\n{", "null", "e400", "E-2", "\\u0041", "\\ud800", '"a":1,', "NaN"]
XML = [*ANY, *"<>/&;\"'=:", "<r>", "</r>", "<r/>", "<a>x</a>", "<!--", "-->", "<!--<r>-->", "<?p ?>", "]]>"]
XML += ["<![CDATA[</r>]]>", "&amp;", "&#13;", "&#49;", "&#x0;", "&e;", ' b="1"', "p:", ' xmlns:p="u"', "<H/>"]
TWO = 'fields = [{ name = "a" }, { name = "b" }]\n'
AMOUNTS = 'fields = [{{ name = "a", source = {} }}, {{ name = "b", source = {}, type = "decimal" }}]\n'


def records(content, kind, block_bytes=2**20, *, in_runs=False):
    """For each record, its line, whether it is malformed, and its cells."""
    least = 1 if in_runs else sys.maxsize
    with patch.object(scanner, "RUN_AFTER", least):
        result = read(content, kind, block_bytes)
    cells = [cell(index) for index in range(len(result.reading.layout.columns))]
    rows = result.records.select(LINE, FAULT, *cells).rows() if result.records.height else []
    return [(line, bool(fault), [text or "" for text in texts]) for line, fault, *texts in rows]


def by_every_path(rng, content, kind):
    found = outcome(records, content, kind)
    assert found == outcome(lambda: records(content, kind, rng.randint(7, 90), in_runs=True)), content
    assert kind.file.tabular or found == outcome(lambda: records(content, kind, in_runs=True)), content
    return found


POSITIONS = request_type(
    'fields = [{ name = "a" }, { name = "b" }, { name = "c" }]\n[file]\ncolumn_names = false\nquote = \'"\''
)


@fuzzed(20)
def test_delimited_text_reads_as_the_csv_module_reads_it(rng):
    sample = 'a,b,c\n1,"x,y",\n"2","say ""so""","two\nlines"\r\n3,5" pipe,é\n4,,z\n5,6,7\n'
    content = mutated(rng, sample, CSV)
    found = by_every_path(rng, content, POSITIONS)
    # ftran also takes spaces around quotes, and leaves out a first and a last mark.
    if not re.search(r'(?:^|[,\r\n])[ \t\xa0]+"|\A\ufeff|\x1a\Z', content):
        with suppress(csv.Error):
            rows = list(csv.reader(io.StringIO(content, newline=""), strict=True))
            expected = [row for row in rows if "".join(row).strip()]
            assert found is not None, content
            sound = [None if len(row) < 3 or "".join(row[3:]).strip() else row[:3] for row in expected]
            assert [None if fault else cells for _, fault, cells in found] == sound, content


@fuzzed(20)
def test_fixed_width_text_reads_as_its_lines(rng):
    encoding, length = rng.choice(["utf-8", "utf-16", "cp037"]), rng.choice([0, 0, 6])
    file = f'[file]\nformat = "fixed"\nencoding = "{encoding}"\n' + "record_length = 6" * bool(length)
    kind = request_type(AMOUNTS.format('"1-3"', '"4-6"') + file)
    gap = rng.choice(["\n", "\r\n", "\r", ""][: 4 if length else 3])
    text = mutated(rng, f"abc123{gap}é  004{gap}xyz 50{gap}" * 2, ANY).encode(encoding, "replace")
    found = by_every_path(rng, text, kind)
    if not length and found is None:
        # UTF-16's mark and a NUL are UTF-32's mark.
        assert re.search("several records|`positions` does not say|utf-32", refusal(text, kind).message), text
    elif not length and encoding != "cp037":
        lines = re.split("\r\n|[\r\n]", text.decode(encoding.replace("-8", "-8-sig")).removesuffix("\x1a"))
        assert [cells[0] for _, _, cells in found] == [line for line in lines if line.strip()], text


CONTROLS = """
header = {{ tag = "H", sequence = {n} }}
footer = {{ tag = "T", count = {n}, totals = {{ b = {sum} }} }}
groups = [{{ name = "g", header = {{ tag = "G", values = {{ day = {n} }} }} }}]
"""
ADDENDA = 'addenda = [{{ tag = "A", values = {{ note = {n} }} }}]\n'
STRUCTURED = {
    "csv": (
        AMOUNTS.format('"a"', '"b"') + (CONTROLS + ADDENDA).format(n=2, sum=3),
        'H,7\na,b\nG,mon\n"x\ny",1.50\nA,note\nz,2\nG,tue\nw,-1\nT,3,2.50\n',
        CSV,
    ),
    "fixed": (
        AMOUNTS.format('"2-3"', '"4-7"')
        + (CONTROLS + ADDENDA).format(n='"2-3"', sum='"4-7"')
        + '[file]\nformat = "fixed"',
        "H07\nGmo\nRxy1.50\nAno\nRz 0002\nGtu\nRw   -1\nT032.50\n",
        ANY,
    ),
    "lines": (
        TWO.replace('"b"', '"b", type = "decimal"')
        + (CONTROLS + ADDENDA).format(n='"n"', sum='"s"')
        + '[file]\nformat = "json"',
        '{"H":{"n":7}}\n{"G":{"n":"mon"}}\n{"a":"x","b":1.50}\n{"A":{"n":"note"}}\n{"a":"y","b":1}\n'
        '{"T":{"n":2,"s":2.50}}\n',
        JSON,
    ),
    "nested": (
        TWO.replace('"b"', '"b", type = "decimal"')
        + CONTROLS.format(n='"n"', sum='"s"')
        + '[file]\nformat = "json"\nrecords_path = "gs.rs"',
        '{"gs": [{"G": {"n": 1}, "rs": [{"a": "x", "b": 1.50}, {"a": "y", "b": 1}], "z": [1, {}]},\n'
        '{"rs": {"a": "w", "b": 0}, "G": {"n": 2}}], "H": {"n": 7}, "T": {"n": 3, "s": 2.50}}',
        JSON,
    ),
    "xml": (
        AMOUNTS.format('"../late"', '"b"')
        + CONTROLS.format(n='"n"', sum='"@s"')
        + '[file]\nformat = "xml"\nrecord_tag = "r"',
        '<d xmlns="urn:d"><H><n>7</n></H>\n<G><n>mon</n><r><b>1.50</b></r><r><b>1</b></r><late>x</late></G>'
        '<G><n/><r><b>0</b></r></G><T s="2.50"><n>3</n></T></d>',
        XML,
    ),
}


@pytest.mark.parametrize("name", STRUCTURED)
@fuzzed(8)
def test_a_file_with_headers_and_groups_reads_alike_by_every_path_and_can_be_written_back(name, rng):
    toml, sample, tokens = STRUCTURED[name]
    content, kind = mutated(rng, sample, tokens), request_type(toml)
    if found := by_every_path(rng, content, kind):
        again = outcome(read(content, kind).subset, [1])
        assert again is None or [row[1:] for row in records(again, kind)] == [found[0][1:]], content


SHEET = xlsx_samples.parts_of(
    '<row r="1"><c r="A1" t="s"><v>0</v></c><c r="B1" t="s"><v>1</v></c></row>'
    '<row r="2"><c r="A2" t="inlineStr"><is><t>a &amp; _x000D_b</t></is></c><c r="B2"><v>1.5</v></c></row>'
    '<row><c s="1"><v>45000.5</v></c><c><f>SUM(B1:B2)</f><v>1E+3</v></c></row>'
    '<row><c s="2"><v>7</v></c><c t="b"><v>1</v></c></row>'
    '<row><c t="d"><v>2026-01-02T03:04:05</v></c><c t="e"><v>#N/A</v></c></row>',
    strings="<si><t>id</t></si><si><t>amount</t></si>",
    formats=["yyyy-mm-dd hh:mm", "000\\-00"],
)
MARKUP = [
    *XML,
    "<c/>",
    "<row/>",
    "<v/>",
    "<f/>",
    "<t/>",
    ' r="C9"',
    ' r="9"',
    ' t="s"',
    ' s="1"',
    "E308",
    "99999",
]


@fuzzed(30)
def test_a_sheet_reads_by_pattern_as_it_does_by_the_xml_parser(rng):
    part = rng.choice([*SHEET, *["xl/sheet.xml"] * 15, *["xl/strings.xml", "xl/styles.xml"] * 2])
    xml = mutated(rng, SHEET[part], MARKUP)
    content = xlsx_samples.zipped(SHEET | {part: xml})
    found = outcome(xlsx_samples.records, content)
    with patch.object(workbook, "_as_plain", lambda *_: None):
        # Only the parser notices a row with two numbers.
        assert found == outcome(xlsx_samples.records, content) or re.search("<row[^>]* r=[^>]* r=", xml), xml


PATHS = {
    "fixed": (["1-3", " 2 - 2"], [*"0-9 ", "99999999", "٣"], "abc\n"),
    "csv": (["a", "B"], [*" _#@^$*", "\0", "(", "^.*$"], "a,b\n1,2\n"),
    "json": (["a.b[0]", "$.a[*].b", "c"], [*".[]*$09 ", "\0", "٣"], '{"a": {"b": [1]}, "c": 2}\n'),
    "xml": (
        ["a/@b", "../c", "ancestor::d/c", "a[@b='1']/text()", "substring(a, 1, 2)", "a|p:e", "count(a)"],
        [*"/.@*[]()|:'\"$,= 1-\0é", "..", "::", " and ", " div ", "text()", "node()", "string(", "namespace"],
        '<d><r><a b="1">x<?p?></a></r><c>2</c></d>',
    ),
}


@pytest.mark.parametrize("name", PATHS)
@fuzzed(8)
def test_any_locator_is_refused_or_finds_text(name, rng):
    samples, tokens, content = PATHS[name]
    source = json.dumps(mutated(rng, rng.choice(samples), tokens))
    file = f'[file]\nformat = "{name}"\n' + 'record_tag = "r"' * (name == "xml")
    toml = f'fields = [{{ name = "f", source = {source} }}]\n{file}'
    rows = outcome(lambda: read(content, toml).rows)
    assert rows is None or len(rows) == 1, source
