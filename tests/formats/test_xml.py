import pytest

from ftran.errors import Code, FtranError
from ftran.formats.pieces import MAX_NESTING, MAX_RECORD_BYTES
from ftran.records.columns import FAULT_FIELD, TEXT
from tests.formats.samples import read, refusal, request_type

FILE = '[file]\nformat = "xml"\nroot_tag = "Doc"\nrecord_tag = "Tx"\n'
PLAIN = 'fields = [{ name = "name", source = "Nm" }, { name = "ccy", source = "Amt/@Ccy" }]\n' + FILE
TX = '<Tx><Nm>Müller &amp; Co</Nm><Amt Ccy="EUR">1.10</Amt></Tx>'
DOC = f"<Doc>{TX}</Doc>"


def one_field(source):
    return f'fields = [{{ name = "value", source = "{source}" }}]\n{FILE}'


def declared(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{DOC}'


@pytest.mark.parametrize(
    "content",
    [
        DOC,
        f'<Doc xmlns="urn:a"><List>{TX}</List></Doc>',
        DOC.replace("<", "<p:").replace("<p:/", "</p:").replace("<p:Doc", '<p:Doc xmlns:p="urn:a"'),
        DOC.replace("Müller &amp; Co", "<![CDATA[Müller &]]> Co"),
        DOC.replace("Müller", "M<!-- </Tx> -->&#252;l<?a <Tx>?>ler"),
        DOC.replace("<Doc>", f"<Doc><!-- {TX} --><A><![CDATA[{TX}]]></A>"),
        DOC.replace("<Tx>", "<Tx a='/>'\r\n>").replace("</Tx>", "<Tx/><Tx></Tx></Tx\n>"),
        '<!DOCTYPE Doc [<!ENTITY co "&amp; Co"> <!-- ]> -->]>' + DOC.replace("&amp; Co", "&co;"),
        '<!DOCTYPE Doc SYSTEM "absent.dtd">' + DOC,
        "\n" + declared("UTF-8") + "\r\n\x1a",
        declared("ISO-8859-1").encode("latin-1"),
        declared("UTF-16").encode("utf-16"),
        declared("UTF-16").encode("utf-16-be"),
        declared("ISO-8859-1").encode("utf-8-sig"),
    ],
)
@pytest.mark.parametrize("block_bytes", [10, 4096])
def test_every_way_of_writing_a_record_gives_the_same_values_and_can_be_written_back(content, block_bytes):
    result = read(content, PLAIN, block_bytes)
    assert result.rows == read(result.subset([1]), PLAIN).rows == [("Müller & Co", "EUR")]
    assert read(result.subset([]), PLAIN).rows == []


def test_a_record_is_on_the_line_where_its_tag_starts_however_long_the_file():
    content = "<?xml version='1.0'\n?>\r\n<Doc>" + "\n" * 70_000 + "<Tx\n/>\r<!--\n--><Tx/></Doc>"
    assert read(content, PLAIN).line_numbers == [70_003, 70_006]


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("Absent", None),
        ("Nº", None),
        ("Empty", None),
        ("@id", "7"),
        ("Line[2]", "b"),
        ("Line[@n='1']/text()", "a"),
        ("Absent | In/Deep", "d"),
        (".//Deep", "d"),
        ("count(Line)", "2"),
        ("concat(Line[1], '-', @id)", "a-7"),
        ("q:Both", "q"),
        ("undeclared:In/Deep", "d"),
        ("div", "x"),
        ("Line[@n = 1 or @n = 9]", "a"),
    ],
)
@pytest.mark.parametrize("copies", [1, 40])
def test_an_xpath_finds_its_value(source, value, copies):
    record = (
        "<Tx id='7'><Empty/><Line n='1'>a</Line><Line n='2'>b</Line><In><Deep>d</Deep></In>"
        "<Both>own</Both><q:Both>q</q:Both><div>x</div></Tx>"
    )
    content = f'<Doc xmlns="urn:a" xmlns:q="urn:q">{record * copies}</Doc>'
    assert read(content, one_field(source)).rows == [(value,)] * copies


@pytest.mark.parametrize("others", [0, 40])
@pytest.mark.parametrize("block_bytes", [200, 2**20])
def test_records_may_differ_in_their_order_and_their_namespaces(others, block_bytes):
    records = [
        '<Tx><Amt Ccy="A"/><Other><Nm>no</Nm></Other><Nm>1</Nm></Tx>',
        '<Tx xmlns=""><Nm>2</Nm></Tx>',
        '<Tx xmlns:p="urn:p"><p:Amt p:Ccy="C"/><Nm xmlns="urn:b">3</Nm></Tx>',
        '<Tx><Nm>4</Nm><Nm xmlns="urn:c">4</Nm></Tx>',
    ]
    unused = "".join(f' xmlns:u{number}="urn:u{number}"' for number in range(others))
    rows = read(f'<Doc xmlns="urn:a"{unused}>{"".join(records)}</Doc>', PLAIN, block_bytes).rows
    assert rows == [("1", "A"), ("2", None), ("3", "C"), "name matches 2 times, where one value is expected."]


def test_many_records_keep_their_own_values_in_their_order():
    content = "".join(f"<Tx>{f'<Nm>{number}</Nm>' * (number % 3 > 0)}</Tx>" for number in range(1000))
    expected = [(str(number) if number % 3 else None, None) for number in range(1000)]
    assert read(f"<Doc>{content}</Doc>", PLAIN).rows == expected


@pytest.mark.parametrize("source", ["Nm/text()", "../Nm/text()"])
@pytest.mark.parametrize("block_bytes", [8, 4096])
def test_comments_and_instructions_do_not_part_a_text(source, block_bytes):
    name = "<Nm>a<?p?>b<!-- -->c<![CDATA[d]]><?p?><?p?>e</Nm>"
    assert read(f"<Doc>{name}<Tx>{name}</Tx></Doc>", one_field(source), block_bytes).rows == [("abcde",)]


@pytest.mark.parametrize(
    "fault", ["<Nm></Tx>", "<p:Nm/></Tx>", "<A>" * 100 + "</A>" * 100 + "</Tx>"], ids=range(3)
)
def test_a_refusal_gives_the_true_line_however_long_the_file(fault):
    assert "line 70001" in refusal("<Doc>" + "\n" * 70_000 + f"<Tx>{fault}</Doc>", PLAIN).message


def test_a_path_that_fails_only_on_a_record_is_a_mistake_that_names_it():
    error = refusal(DOC, one_field("Nm[concat(.)]"))
    assert (error.code, "Nm[concat(.)]" in error.message) == (Code.INVALID_CONFIG, True)


@pytest.mark.parametrize(
    ("inner", "cause"), [("<Nm>a</Nm><Nm>b</Nm>", "matches 2 times"), ("<Nm><A>1</A></Nm>", "holds other")]
)
def test_a_path_that_finds_no_single_value_fails_its_record_alone(inner, cause):
    result = read(f"<Doc><Tx>{inner}</Tx>{TX}</Doc>", PLAIN)
    assert cause in result.rows[0]
    assert (result.rows[1], result.records[FAULT_FIELD].to_list()) == (("Müller & Co", "EUR"), ["name", None])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("name,ccy\n", "not XML"),
        (f"<Doc>\n{TX}\n", "cut short"),
        (f"<Doc>\n{TX[:20]}", "cut short"),
        (f"<Doc>\n{TX}\n<Tx>\n<Nm>a & b</Nm></Tx></Doc>", "line 4"),
        (f"<Doc>\n{TX}\n<Tx\n/><A></B></Doc>", "line 4"),
        ("<Doc>" + f"{TX}\n" * 50 + TX.replace("&amp;", "&nbsp;") + "</Doc>", "line 51"),
        ("<Doc>" + f"{TX}\n" * 50 + TX.replace("&amp;", "\x01") + "</Doc>", "line 51"),
        ("<Doc><Tx><p:Nm/></Tx></Doc>", "well-formed"),
        (f"<Doc><A b='{TX}</Doc>", "well-formed"),
        (f"<Doc><!-- {TX}</Doc>", "well-formed"),
        ("<p: Doc/>", "not XML"),
        (declared("UTF-8").replace("encoding", "en coding"), "well-formed"),
        (DOC + DOC, "well-formed"),
        (DOC + TX, "outside its root"),
        (f"<Other>{TX}</Other>", "root_tag"),
        (f"<Doc>{TX}\n<TX/></Doc>", "Line 2"),
        (DOC.replace("Nm", "NM"), "own spelling"),
        (declared("UTF-16"), "not in"),
        (declared("UTF-8").encode("cp1252"), "its XML declaration"),
        ("<Doc>" + "<A>" * 100_000, "nested"),
        ("<Doc><Tx>" + "<A>" * MAX_NESTING + "</A>" * MAX_NESTING + "</Tx></Doc>", "nested"),
        ('<!DOCTYPE Doc SYSTEM "a.dtd">' + DOC.replace("&amp;", "&x;"), "well-formed"),
        ('<!DOCTYPE Doc SYSTEM "a.dtd">' + DOC.replace("<Doc>", "<Doc><A>&x;</A>"), "well-formed"),
        ('<!DOCTYPE Doc [<!ATTLIST Amt Ccy CDATA "EUR">]>' + DOC, "default values"),
    ],
    ids=range(24),
)
def test_a_file_that_cannot_be_read_safely_is_refused_with_its_cause(content, words):
    error = refusal(content, PLAIN)
    assert error.code == Code.UNREADABLE
    assert words in error.message


@pytest.mark.parametrize(
    "declaration",
    [
        '<!ENTITY x SYSTEM "{file}">',
        '<!ENTITY % p SYSTEM "{file}"> %p;',
        '<!ENTITY a "aaaa"><!ENTITY x "&a;&a;&a;">',
        '<!ENTITY x "&#60;Tx/>">',
        f'<!ENTITY x "{"a" * 50_000}">',
    ],
    ids=range(5),
)
def test_external_entities_and_entity_bombs_are_refused(declaration, tmp_path):
    (other := tmp_path / "other.txt").write_text("private")
    doctype = f"<!DOCTYPE Doc [{declaration.format(file=other.as_uri())}]>"
    error = refusal(f"{doctype}<Doc>{'<Tx><Nm>&x;</Nm></Tx>' * 1000}</Doc>", PLAIN)
    assert (error.code, "entit" in error.message, "private" in error.values) == (Code.UNREADABLE, True, False)


def test_a_dtd_that_the_file_points_to_is_not_read(tmp_path):
    (dtd := tmp_path / "own.dtd").write_text('<!ENTITY x "from the DTD">')
    content = f'<!DOCTYPE Doc SYSTEM "{dtd.as_uri()}"><Doc><Tx><Nm>&x;</Nm></Tx></Doc>'
    assert refusal(content, PLAIN).code == Code.UNREADABLE


def test_a_record_over_the_size_limit_is_refused():
    assert "limit of 16 MB" in refusal(DOC.replace("Müller", "x" * MAX_RECORD_BYTES), PLAIN).message


def test_an_empty_file_has_no_records():
    assert read("", PLAIN).rows == []


def test_the_root_may_be_the_one_record():
    assert read(TX, PLAIN.replace('root_tag = "Doc"', "")).rows == [("Müller & Co", "EUR")]


def test_a_record_is_kept_as_written_whatever_stands_around_it():
    written = ["<Tx a='Tx>' >é</Tx\n>", "<é:Tx xmlns:é='urn:e'/>", "<Tx><![CDATA[</Tx>]]>&#49;</Tx>"]
    content = f"<Doc>{'<NoTx>😀 Tx></NoTx>é'.join(written)}</Doc>"
    assert read(content, FILE).records[TEXT].to_list() == written


def test_a_payload_is_the_record_with_the_prefixes_that_it_needs():
    result = read(f'<Doc xmlns:p="urn:p" xmlns:unused="urn:u">{TX}<p:Tx/></Doc>', FILE)
    assert result.records[TEXT].to_list() == [TX, '<p:Tx xmlns:p="urn:p"/>']


@pytest.mark.parametrize(
    "toml",
    [
        '[file]\nformat = "xml"',
        FILE.replace('"Tx"', '"List/Tx"'),
        FILE + "records_path = 'a'",
        FILE + "[header]\ntag = 'Hdr'\ncount = '../N'",
        "fields = [{ name = 'a', source = 1 }]\n" + FILE,
        *map(one_field, ["A[", "", "A B", "//A", "../Tx/A", "../*", "A | ../A", "concat(A, ../A)"]),
        *map(one_field, ["preceding-sibling::A", "sum(A)", "A * 2", "$a", "A[document('x')]"]),
    ],
)
def test_what_xml_cannot_use_is_a_mistake_in_the_request_type(toml):
    with pytest.raises(FtranError) as raised:
        request_type(toml)
    assert raised.value.code == Code.INVALID_CONFIG


def test_records_under_another_tag_are_not_taken_for_an_empty_file():
    error = refusal(DOC.replace("Tx>", "Payment>"), PLAIN)
    assert error.code is Code.UNREADABLE
    assert "record_tag" in error.message


@pytest.mark.parametrize("width", [1, 9, 10, 101])
def test_each_of_many_fields_keeps_its_own_value_and_fault(width):
    fields = ", ".join(f'{{ name = "f{number}" }}' for number in range(width))
    values = tuple(f"-{number + 1}" for number in range(width))
    children = "".join(f"<f{number}>{value}</f{number}>" for number, value in enumerate(values))
    last = f"f{width - 1}"
    found = read(
        f"<d><r>{children}</r><r><{last}>1<i/></{last}></r></d>",
        f'fields = [{fields}]\n[file]\nformat = "xml"\nrecord_tag = "r"',
    )
    fault = f"{last} is an element that holds other elements, where one value is expected."
    assert found.rows == [values, fault]


def test_none_of_many_very_short_records_is_lost():
    found = read("<Doc>" + "<Tx/>\n" * 210_000 + "</Doc>", one_field("Nm"))
    assert found.line_numbers == list(range(1, 210_001))
