import re
from html import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ftran.errors import Code
from ftran.formats.xlsx.workbook import ROWS, plain_blocks
from tests.formats.xlsx_samples import (
    LINKS,
    MAIN,
    by_position,
    parts_of,
    raw,
    records,
    refusal,
    sheet_xml,
    texts,
    zipped,
)

THREE = by_position("text", "text", "text")
STRINGS = '<si><t>Müller &amp; Söhne</t></si><si><t xml:space="preserve"> a&#10;b </t></si><si><t/></si>'
SHEET = (
    '<row r="1" spans="1:3"><c r="A1" t="s"><v>0</v></c><c r="B1"><v>1.5</v></c>'
    '<c r="C1" s="1" t="n"><v>46024</v></c></row>'
    '<row r="2"><c r="A2" t="s"><v>1</v></c><c r="B2" s="0"/>'
    '<c r="C2" t="inlineStr"><is><t>&lt;c&gt; &amp;amp;</t></is></c></row><row r="3" ht="20"/>'
    '<row r="4"><c r="A4" t="s"><v>2</v></c><c r="B4" t="str"><f>A1&amp;"x"</f><v>007</v></c></row>'
)
EXPECTED = [["Müller & Söhne", "1.5", "2026-01-02"], [" a\nb ", None, "<c> &amp;"], [None, "007", None]]


def prefixed(xml):
    return re.sub(r"<(/?)(?=[a-z])", r"<\1x:", xml).replace("xmlns=", "xmlns:x=") if MAIN in xml else xml


def strict(xml):
    purl = "http://purl.oclc.org/ooxml"
    return xml.replace(MAIN, f"{purl}/spreadsheetml/main").replace(
        LINKS, f"{purl}/officeDocument/relationships"
    )


SPELLINGS = {
    "as Excel writes it": lambda xml: xml,
    "with prefixes": prefixed,
    "strict": strict,
    "no cell places": lambda xml: re.sub(r' r="[A-Z][0-9]"', "", xml),
    "no row numbers": lambda xml: re.sub(r' r="[0-9]"', "", xml),
    "no places at all": lambda xml: re.sub(r' r="[A-Z]?[0-9]"', "", xml),
    "other attribute order": lambda xml: re.sub(r'( r="[A-Z][0-9]")( t="\w+")', r"\2\1", xml),
    "other attributes": lambda xml: xml.replace("<c ", '<c cm="1" '),
    "single quotes": lambda xml: re.sub(r'="([^"]*)"', r"='\1'", xml),
    "indented": lambda xml: xml.replace("><", ">\r\n  <"),
    "a line for each row": lambda xml: xml.replace("</row>", "</row>\r\n"),
    "spaced empty tags": lambda xml: xml.replace("/>", " />"),
    "a comment": lambda xml: xml.replace("<v>1.5", "<v>1<!-- </row><row><c><v>9</v></c></row> -->.5"),
    "CDATA": lambda xml: xml.replace("&lt;c&gt; &amp;amp;", "<![CDATA[<c> &amp;]]>"),
    "character references": lambda xml: xml.replace("ü", "&#252;").replace("ö", "&#xF6;"),
    "a byte-order mark": lambda xml: "\ufeff" + xml,
    "UTF-16": lambda xml: xml.replace("UTF-8", "UTF-16").encode("utf-16"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_the_xml_gives_the_same_records(spelling):
    parts = parts_of(SHEET, strings=STRINGS, formats=["yyyy\\-mm\\-dd"])
    data = zipped({name: SPELLINGS[spelling](xml) for name, xml in parts.items()})
    assert texts(data, THREE) == EXPECTED
    assert [record["line"] for record in records(data, THREE)] == [1, 2, 4]


def test_a_declared_encoding_is_obeyed_though_the_bytes_would_pass_as_utf_8():
    sheet = sheet_xml('<row><c t="str"><v>Ã¼</v></c></row>').replace("UTF-8", "ISO-8859-1")
    assert texts(raw(sheet=sheet.encode("latin-1")), by_position("text")) == [["Ã¼"]]


def test_a_cell_without_a_place_follows_the_one_before():
    data = raw('<row r="5"><c r="B5"><v>1</v></c><c><v>2</v></c></row><row><c><v>3</v></c></row>')
    assert texts(data, THREE) == [[None, "1", "2"], ["3", None, None]]
    assert [record["line"] for record in records(data, THREE)] == [5, 6]


def test_rich_text_is_its_runs_without_the_phonetic_ones():
    runs = '<r><rPr><b/></rPr><t>東</t></r><r><t>京</t></r><rPh sb="0" eb="2"><t>トウキョウ</t></rPh>'
    row = f'<row><c t="s"><v>1</v></c><c t="inlineStr"><is>{runs}</is></c><c t="s"><v>2</v></c></row>'
    data = raw(row, strings=f"<si/><si>{runs}</si><si><t>x</t></si>")
    assert texts(data, THREE) == [["東京", "東京", "x"]]


@pytest.mark.parametrize(
    ("stored", "text"),
    [
        ("a_x000D_\r\nb", "a\r\nb"),
        ("a&#13;b", "a\rb"),
        ("_x005F_x000D_", "_x000D_"),
        ("_xD83D__xDE00_", "😀"),
        ("_xD83D_", "_xD83D_"),
        ("max_x12", "max_x12"),
    ],
)
def test_excels_escapes_are_undone_once(stored, text):
    row = f'<row><c t="s"><v>0</v></c><c t="inlineStr"><is><t>{stored}</t></is></c></row>'
    assert texts(raw(row, strings=f"<si><t>{stored}</t></si>"), THREE) == [[text, text, None]]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.text("ab<>&\"'/ \n;#cfvtrow=é😀", min_size=1).filter(str.strip), min_size=1, max_size=5))
def test_any_text_reads_the_same_by_pattern_and_by_parser(values):
    rows = "".join(f'<row><c t="str"><f>{escape(text)}</f><v>{escape(text)}</v></c></row>' for text in values)
    for comment in ("", "<!---->"):
        assert texts(raw(comment + rows), by_position("text")) == [[text] for text in values]


@pytest.mark.parametrize("hiding", ["<!--{}-->", "<?note {}?>"])
def test_rows_inside_a_comment_are_no_rows_wherever_the_blocks_end(hiding):
    row = "<row><c><v>{}</v></c></row>"
    xml = sheet_xml(row.format(1) * 9 + hiding.format(row.format(2) * 9) + row.format(3) * 9).encode()
    head = xml.index(b"<row>")
    for size in range(1, 90):
        blocks = [xml[:head], *(xml[start : start + size] for start in range(head, len(xml), size))]
        assert "".join(plain_blocks(iter(blocks), ROWS)) == row.format(1) * 9 + row.format(3) * 9


def test_a_sheet_of_many_blocks_keeps_every_row_in_place():
    filler = "x" * 300
    rows = [f'<row><c><v>{n}</v></c><c t="str"><v>{filler}</v></c></row>' for n in range(1, 30_001)]
    rows[15_000] = rows[15_000].replace("<c>", "<c\n>")
    found = records(raw("".join(rows)), by_position("integer"))
    assert [(record["line"], record["f1"]) for record in found] == [(n, str(n)) for n in range(1, 30_001)]


@pytest.mark.parametrize(
    "sheet",
    [
        sheet_xml("<row><c><v>1</v></c></row>").removesuffix("</sheetData></worksheet>"),
        sheet_xml("<row><c><v>1</c></row>"),
        sheet_xml('<row><c t="str"><v>a & b</v></c></row>'),
        sheet_xml('<row><c t="str"><v>&#xD800;</v></c></row>'),
        sheet_xml('<row><c t="str"><v>é</v></c></row>').encode("latin-1"),
        sheet_xml('<row><c r="A1"><v>1</v></c><c r="A1"><v>2</v></c></row>'),
        sheet_xml('<row r="2"><c><v>1</v></c></row><row r="1"><c><v>2</v></c></row>'),
        sheet_xml('<row><c r="XFE1"><v>1</v></c></row>'),
        sheet_xml('<row r="1048577"><c><v>1</v></c></row>'),
        sheet_xml('<row><c r="1A"><v>1</v></c></row>'),
        sheet_xml('<row><c t="s"><v>0</v></c></row>'),
        sheet_xml("<c><v>1</v></c>"),
        sheet_xml("<a>" * 200 + "</a>" * 200),
        '<!DOCTYPE a [<!ENTITY e "1">]><a><sheetData><row><c><v>&e;</v></c></row></sheetData></a>',
        "<worksheet/>",
    ],
    ids=range(15),
)
def test_a_damaged_sheet_is_refused(sheet):
    error = refusal(raw(sheet=sheet), THREE)
    assert error.code == Code.UNREADABLE
    assert "damaged" in error.message


def test_a_number_written_with_character_references_is_that_number():
    rows = "<row><c><v>&#49;2</v></c></row>"
    assert texts(raw(rows), by_position("text")) == [["12"]]
