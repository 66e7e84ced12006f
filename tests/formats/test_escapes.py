"""Delimited files with escapes, or with a delimiter of several characters."""

import json

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ftran.errors import Code, FtranError
from ftran.records.columns import TEXT, cell
from tests.formats.samples import read, refusal, request_type

FIELDS = 'fields = [{ name = "a" }, { name = "b" }, { name = "c" }]\n'
ESCAPED = FIELDS + "file.escape = '\\'\n"
PIPES = FIELDS + 'file.delimiter = "||"\n'


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r'"a \"big\" one"', 'a "big" one'),
        (r'"D:\\new\\"', "D:\\new\\"),
        (r'"say ""so"""', 'say "so"'),
        (r"\"a\,b", '"a,b'),
        (r"x\ty\r\nz", "x\ty\r\nz"),
        (r"\N", None),
        (r"\\N", r"\N"),
        ("x\\\ny\\\n\\\nz", "x\ny\n\nz"),
        ("x\r\\\ny", "x\r\ny"),
        ('"x\\\ny\nz"', "x\ny\nz"),
    ],
)
@pytest.mark.parametrize("size", [3, 2**20])
def test_an_escaped_value_is_read_and_written_again(written, value, size):
    result = read(f"a,b,c\n1,{written},x\n2,y,z\\\\\n", ESCAPED, size)
    assert result.rows == [("1", value, "x"), ("2", "y", "z\\")]
    assert read(result.subset([1, 2]), ESCAPED).rows == result.rows


def test_line_numbers_count_escaped_line_ends():
    assert read("a,b,c\n1,x\\\ny,z\n2,y,z\n", ESCAPED).line_numbers == [2, 4]


def test_what_postgresql_copies_out_comes_back(site):
    values = ['"open', 'shut"', "a\tb\\c", "x\r\ny", "\\N", None, "a\bb\fc\vd"]
    query = "COPY (SELECT 1 AS a, b, 2 AS c FROM unnest(%s::text[]) b) TO STDOUT"
    with psycopg.connect(site.url) as connection, connection.cursor().copy(query, [values]) as copy:
        content = b"a\tb\tc\n" + b"".join(map(bytes, copy))
    assert [row[1] for row in read(content, ESCAPED + 'file.quote = ""').rows] == values


@pytest.mark.parametrize(
    ("kind", "line", "cause"),
    [
        (ESCAPED, r"1,C:\data,x", "escape"),
        (ESCAPED, r"1,a\N,x", "escape"),
        (ESCAPED, r"1,a\,x", "2 cells"),
        (PIPES, "1||a|||x", "part of the delimiter"),
        (PIPES, "1||a|x", "2 cells"),
    ],
)
def test_a_doubtful_record_fails_alone_and_keeps_its_text(kind, line, cause):
    mark = "||" if kind == PIPES else ","
    result = read(f"{mark.join('abc')}\n{line}\n{mark.join('2yz')}\n", kind)
    assert cause in result.rows[0]
    assert result.rows[1] == ("2", "y", "z")
    assert result.records[TEXT].to_list() == [line, None]


def test_a_file_that_ends_in_an_escape_is_refused():
    error = refusal("a,b,c\n1,2,3\\", ESCAPED)
    assert (error.code, "line 2" in error.message) == (Code.UNREADABLE, True)


def test_a_skipped_line_does_not_escape_its_end():
    assert read("C:\\in\\\na,b,c\n1,2,3\n", ESCAPED + "file.skip_lines = 1").rows == [("1", "2", "3")]


@pytest.mark.parametrize("mark", ["||", "~|~", ", ", "<SEP>", "¦¦", "\t\t"])
def test_a_delimiter_of_several_characters_is_read_and_written_again(mark):
    kind = f'{FIELDS}footer = {{ tag = "T", count = 2 }}\nfile.delimiter = {json.dumps(mark)}'
    lines = ["a;b;c", "1;x|y;z", "2;;z", '3;"x;\ny";z', "T;3;end"]
    result = read("\n".join(lines).replace(";", mark), kind)
    assert result.rows == [("1", "x|y", "z"), ("2", None, "z"), ("3", f"x{mark}\ny", "z")]
    assert result.subset([3]).decode() == 'a;b;c\n3;"x;\ny";z\nT;1;end\n'.replace(";", mark)


def test_stray_quotes_are_found_whatever_the_delimiter():
    assert "`quote`" in refusal('a||b||c\n1||2||"x\n3||4||y"\n', PIPES).message


@pytest.mark.parametrize(
    "keys", ["delimiter = '|\"'", 'delimiter = "|\\n"', "escape = '\"'", "escape = '|'\ndelimiter = '~|'"]
)
def test_marks_that_share_a_character_are_a_mistake(keys):
    with pytest.raises(FtranError, match="must differ"):
        request_type(f"[file]\n{keys}")


VALUES = st.text('a|~"\\N\n\r=\x0e\x0f\ue000', max_size=5).map("x{}".format) | st.text('|~"\\N=', max_size=4)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    rows=st.lists(st.tuples(st.just("1"), VALUES, VALUES), min_size=1, max_size=4),
    mark=st.sampled_from(["|", "||", "~|~"]),
    has_escape=st.booleans(),
    size=st.integers(5, 80),
)
def test_any_values_survive_reading_and_rewriting(rows, mark, has_escape, size):
    def written(value):
        value = '="{}"'.format(value.replace('"', '""'))
        if has_escape:
            return "".join("\\" * (character in '|~"\\\r\n') + character for character in value)
        return '"{}"'.format(value.replace('"', '""'))

    kind = (ESCAPED if has_escape else FIELDS) + f"file.delimiter = '{mark}'\nfile.quote = '\"'"
    first = read("".join(mark.join(map(written, row)) + "\n" for row in ["abc", *rows]), kind, size)
    for result in first, read(first.subset(range(1, len(rows) + 1)), kind):
        assert result.records.select(map(cell, range(3))).fill_null("").rows() == rows
        assert all(isinstance(row, tuple) for row in result.rows)
