import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ftran.errors import Code, FtranError
from ftran.formats.pieces import MAX_COLUMNS, MAX_RECORD_BYTES
from ftran.formats.reading import Reading
from ftran.records.columns import FAULT, TEXT, cell
from tests.formats.samples import read, refusal, request_type

FIELDS = 'fields = [{name = "id"}, {name = "full_name"}, {name = "city"}]\n'
CLEAN = "id,full_name,city\n007,NA,Zürich\n2,Bo,\n"
ROWS = [("007", "NA", "Zürich"), ("2", "Bo", None)]
NAMES = "id,full_name,city\n"

SAME = {
    "clean": CLEAN,
    "utf-8 mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crcrlf": CLEAN.replace("\n", "\r\r\n"),
    "mixed": "id,full_name,city\r007,NA,Zürich\r\n2,Bo,\n",
    "no last line end": CLEAN.rstrip(),
    "ctrl-z": CLEAN + "\x1a",
    "sep line": "sep=:\r\n" + CLEAN.replace(",", ":"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "title": "Customers\nMade on,2026-01-02\n\n" + CLEAN,
    "padded title": "Customers, north;;\n;;\n" + CLEAN.replace(",", ";"),
    "names respelled": " ID ,Full  Name,CITY\n007,NA,Zürich\n2,Bo,\n",
    "reordered and unused": "city,x,x,id,FullName\nZürich,,1,007,NA\n,,,2,Bo\n",
    "unnamed first column": ",id,full_name,city\n0,007,NA,Zürich\n1,2,Bo,\n",
    "empty rows": '\nid,full_name,city\n,,\n007,NA,Zürich\n \n"",""\n2,Bo,\n,,,,,\n\n',
    "extra empty cells": "id,full_name,city,\n007,NA,Zürich\n2,Bo,, ," + "," * 5000 + "\n",
    "spaces around quotes": '"id", "full_name", "city"\n "007" ,\t"NA", "Zürich" \n2,Bo,""\n',
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
@pytest.mark.parametrize("size", [23, 2**20])
def test_a_file_as_people_save_it_reads_as_the_clean_one(content, size):
    assert read(content, FIELDS, size).rows == ROWS


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ('encoding = "cp037"', CLEAN.replace("\n", "\x85").encode("cp037")),
        ('format = "psv"', CLEAN.replace(",", "|")),
        ('delimiter = "§"', CLEAN.replace(",", "§")),
        ('quote = "\'"', CLEAN.replace("Bo", "'Bo'")),
        ("skip_lines = 2", '1,"2,3\n\n' + CLEAN),
        ("ignore_lines = '^#'", CLEAN.replace("2,", '# a,"b\n2,')),
        ("column_names = false", CLEAN.removeprefix(NAMES)),
    ],
)
def test_options_describe_other_dialects(options, content):
    assert read(content, f"{FIELDS}[file]\n{options}").rows == ROWS


def test_with_quoting_off_a_quote_is_a_character():
    assert read(NAMES + '"1,"a",b\n2,"\n', FIELDS + '[file]\nquote = ""').rows[0] == ('"1', '"a"', "b")


def test_quoted_marks_are_kept_and_line_numbers_stay_true():
    result = read(NAMES + '1,5" pipe,"a,b"\n\n2,"x\r\n\n""y""",\\N\n3,a\0b,"#"\n', FIELDS)
    assert result.rows == [("1", '5" pipe', "a,b"), ("2", 'x\r\n\n"y"', "\\N"), ("3", "a\0b", "#")]
    assert result.line_numbers == [2, 4, 7]


@pytest.mark.parametrize("start", ["x^", "\ufeff", "x\x01"])
def test_a_value_is_never_taken_for_a_mark_or_a_compressed_stream(start):
    assert read(f"{NAMES}{start}1,a,b\n", FIELDS, len(NAMES)).rows == [(f"{start}1", "a", "b")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("9,x", "2 cells, not 3"),
        ("9,x,y,z", "4 cells, not 3"),
        ('9,"ab"cd,y', "closing quote"),
        ('9,"a "b" c",y', "closing quote"),
        ("id,full_name,city", "repeats the column names"),
    ],
)
def test_a_malformed_record_fails_alone_and_keeps_its_text(line, cause):
    result = read(f"{NAMES}1,a,b\n{line}\n3,c,d\n", FIELDS)
    assert result.rows[::2] == [("1", "a", "b"), ("3", "c", "d")]
    assert cause in result.rows[1]
    assert result.records[TEXT].to_list() == [None, line, None]


def test_a_very_wide_row_among_many_fails_alone_in_a_short_frame():
    result = read(NAMES + "1,a,b\n" * 3000 + "x," * 900 + "\n" + "2,a,b\n" * 3000, FIELDS)
    assert result.line_numbers == list(range(2, 6003))
    assert result.records[FAULT].is_not_null().arg_true().to_list() == [3000]
    assert len(result.blocks) > 1


def test_a_row_of_totals_is_not_applied_but_a_payer_named_total_is():
    kind = 'fields = [{name = "payer"}, {name = "city"}, {name = "amount", type = "decimal"}]'
    payer, totals = read("payer,city,amount\nTotal,Paris,5\nTotal,,5\n", kind).rows
    assert payer == ("Total", "Paris", "5")
    assert "row of totals" in totals


def test_a_record_shifted_under_an_unnamed_last_column_fails():
    assert "cells" in read("id,full_name,city,\n1,Doe, Jo,Rome\n", FIELDS).rows[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (NAMES + '1,a,b\n2,"c,d\n3,e,f\n', "line 3 of the file is never closed"),
        (NAMES + '1,"a,b\n2,c,d\n3,"e",f\n', "on line 4, is in the middle of a cell"),
        ("id,city\n1,b\n", "no column full_name"),
        ("id;city\n1;b\n", "no column full_name among"),
        ("1,a,b\n", "no column id, full_name, city"),
        ("id,full_name,city,city\n", "column city twice"),
        ("id,Full Name,fullname,city\n", "column full_name twice"),
        ("1,a,b\n" + CLEAN, "looks like a record"),
        ("1,,\n" + CLEAN, "looks like a record"),
        (NAMES + "x," * MAX_COLUMNS + "x\n", "1,000 columns"),
    ],
)
@pytest.mark.parametrize("size", [11, 2**20])
def test_an_unreadable_file_is_refused_with_its_cause(content, cause, size):
    error = refusal(content, FIELDS, size)
    assert error.code == Code.UNREADABLE
    assert cause in error.message


STRAY_QUOTES = {
    "around a record": '1,a,"Best buy\n2,b,Washer\n3,c,Pipe 12"\n',
    "on neighbours": '1,"Big Al,x\n2,Rod 3",y\n',
    "in two columns": '1,"Big Al,x\n2,b,y\n3,c,Pipe 12"\n',
    "among odd lines": '1,a,"Best buy\r\n\r\n2,b\r\n3,c,d,,\r\n4,e,Pipe 12"\r\n',
    "in a spaced file": '1, a, "Best buy\n2, b, Pipe 12"\n',
}


@pytest.mark.parametrize("body", STRAY_QUOTES.values(), ids=STRAY_QUOTES)
@pytest.mark.parametrize("size", [11, 2**20])
def test_records_between_stray_quotes_are_not_taken_for_a_value(body, size):
    error = refusal(f"{NAMES}0,a,b\n{body}9,y,z\n", FIELDS, size)
    assert error.code == Code.UNREADABLE
    assert "line 3" in error.message and "`quote`" in error.message


def test_a_quote_that_is_set_settles_what_stray_quotes_mean():
    content = (NAMES + STRAY_QUOTES["around a record"]).replace(",", "\t")
    assert [row[2] for row in read(content, FIELDS + "file.quote = ''").rows] == [
        '"Best buy',
        "Washer",
        'Pipe 12"',
    ]
    assert read(content, FIELDS + "file.quote = '\"'").rows == [
        ("1", "a", "Best buy\n2\tb\tWasher\n3\tc\tPipe 12")
    ]


@pytest.mark.parametrize(
    "row",
    ['1,a,"1 Main St\nSalem, OR, 97301"', '1,"a\nb",c', '"1\n2",b,c', '1,a,"b\nc\nd,e,f\ng"', '1,a,"b\n"'],
)
def test_an_ordinary_value_of_several_lines_needs_no_setting(row):
    [expected] = csv.reader(io.StringIO(row))
    assert read(f"{NAMES}{row}\n", FIELDS).rows == [tuple(text.strip() for text in expected)]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ('="0042"', "0042"),
        ('"=""0042"""', "0042"),
        (' ="4,2" ', "4,2"),
        ('="5"" pipe"', '5" pipe'),
        ('=""', None),
        ('="=""x"""', '="x"'),
        ('="a"&"b"', '="a"&"b"'),
        ('="open', '="open'),
        ("=1+1", "=1+1"),
    ],
)
def test_text_that_is_wrapped_for_excel_is_read_as_excel_shows_it(written, value):
    result = read(f'="id",full_name,city\n1,{written},x\n2,b,c\n', FIELDS)
    assert result.rows == [("1", value, "x"), ("2", "b", "c")]
    assert read(result.subset([1]), FIELDS).rows == result.rows[:1]


def test_a_wrapped_count_is_checked_and_restated():
    kind = FIELDS + 'footer = { tag = "T", count = 2 }'
    assert read(f'{NAMES}1,a,b\n2,c,d\nT,="002"\n', kind).subset([2]).endswith(b'2,c,d\nT,"001"\n')


def test_a_title_is_never_skipped_in_silence(caplog):
    read("Customers\n" + CLEAN, FIELDS)
    assert "above the column names (line 2)" in caplog.text


def test_an_exact_name_wins():
    assert read("ID,id,full_name,city\n1,2,a,b\n", FIELDS).rows == [("2", "a", "b")]


def test_two_delimiters_that_fit_are_not_guessed_between():
    assert "more than one delimiter" in refusal("a;id;b|id|c\n", 'fields = [{name = "id"}]').message


@pytest.mark.parametrize("content", ["", "\ufeff", "\n\n", NAMES, NAMES.rstrip()])
def test_an_empty_file_has_no_records(content):
    assert read(content, FIELDS).reading.total == 0


def test_cells_are_all_of_the_columns():
    result = read("x,id\n a ,1\n", 'fields = [{name = "id"}]')
    assert result.reading.layout.columns == ("x", "id")
    assert result.records.select(cell(0), cell(1)).rows() == [(" a ", "1")]


def test_without_fields_the_record_is_whole():
    [(payload,)] = read("a;b\n1;2\n", "").rows
    assert json.loads(payload) == {"a": "1", "b": "2"}


def test_without_names_unused_columns_are_allowed_but_a_shifted_record_fails():
    kind = 'fields = [{name = "b", source = 2}]\n[file]\ncolumn_names = false'
    assert read("1,x,y,z,\n2,b,c,\n3,d,e,\n", kind).rows == ["The record has 5 cells, not 3.", ("b",), ("d",)]


def test_a_first_record_is_not_taken_for_the_names():
    error = refusal("a,1.50\nb,2\n", 'fields = [{name = "amount", source = 2, type = "decimal"}]')
    assert "column_names = false" in error.hint


def test_a_column_that_the_transform_can_make_may_be_absent():
    result = read("id\n1\n", 'transform = "m:f"\nfields = [{name = "id"}, {name = "made"}]')
    assert list(result.reading.layout.places) == ["id"]


@pytest.mark.parametrize("endless", [b"x" * 1024, b'"' + b"x" * 1022 + b"\n"], ids=["line", "quote"])
def test_a_record_past_the_limit_is_refused_before_the_rest_is_read(endless):
    body = endless + endless.replace(b'"', b"x") * (2 * MAX_RECORD_BYTES // 1024)
    stream = io.BytesIO(NAMES.encode() + body)
    with pytest.raises(FtranError, match="limit of 16 MB"):
        list(Reading(stream, request_type(FIELDS), {}))
    assert stream.tell() < len(body)


@pytest.mark.parametrize(
    "toml",
    [
        "[file]\nignore_lines = '(?!x)'",
        'fields = [{name = "a", source = "A"}]\n[file]\ncolumn_names = false',
        'fields = [{name = "a", source = 1001}]',
    ],
)
def test_options_that_cannot_work_are_mistakes_of_the_request_type(toml):
    with pytest.raises(FtranError, match=r"request_types/T\.toml") as raised:
        request_type(toml)
    assert raised.value.code == Code.INVALID_CONFIG


VALUES = st.text('a,"\r\n é\\\0;', max_size=5)
KIND = request_type(FIELDS + '[file]\ndelimiter = ","')
QUOTING = request_type(FIELDS + "[file]\ndelimiter = ','\nquote = '\"'")


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    rows=st.lists(st.tuples(VALUES, VALUES, VALUES).filter(lambda row: "".join(row).strip()), max_size=6),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    size=st.integers(1, 80),
    padded=st.booleans(),
)
def test_what_csv_writer_wrote_comes_back_by_either_path_at_any_block_size(
    rows, quoting, newline, size, padded
):
    content, starts = NAMES.replace("\n", newline), []
    for row in rows:
        line = io.StringIO()
        csv.writer(line, quoting=quoting).writerow(row)
        starts.append(len(content.splitlines()) + 1)
        # An empty cell with spaces around its quotes keeps a row from polars' reader.
        content += line.getvalue().removesuffix("\r\n") + (', ""' if padded else "") + newline
    records = read(content, QUOTING, size)
    assert records.line_numbers == starts
    if rows:
        assert records.records.select(map(cell, range(3))).fill_null("").rows() == rows
        assert records.records[FAULT].null_count() == len(rows)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(body=st.text('aa,,""\r\n ', max_size=30), size=st.integers(1, 20))
def test_any_text_gives_the_same_outcome_at_any_block_size(body, size):
    def outcome(block_bytes):
        try:
            result = read(NAMES + body, KIND, block_bytes)
        except FtranError as error:
            return error.message
        return result.rows, result.line_numbers

    assert outcome(size) == outcome(2**20)
