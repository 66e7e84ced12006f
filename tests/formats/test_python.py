"""Files that a function of the user's reads."""

import gzip
import io
import sys
import types
import zipfile
from collections import OrderedDict
from datetime import date
from decimal import Decimal

import pytest

from ftran.errors import Code, FtranError
from tests.formats.samples import read, refusal, request_type

FILE = 'file = { format = "python", reader = "own:read", extension = "edi", decimal_mark = "," }\n'
KIND = FILE + 'fields = [{ name = "id" }, { name = "amount", source = "paid.amount", type = "decimal" }]\n'


@pytest.fixture
def reading(monkeypatch):
    return lambda function: monkeypatch.setitem(sys.modules, "own", types.SimpleNamespace(read=function))


def test_values_arrive_exactly_though_one_dict_is_used_again(reading):
    class Text(str):
        pass

    def records(stream):
        record = OrderedDict()
        amounts = [Decimal("12345678901234567.890"), Decimal("1E+3"), "1,50", 7, None]
        ids = [Text("007"), date(2027, 1, 4), True, 2**70, io.TextIOWrapper(stream, "utf-8").read()]
        for record["id"], amount in zip(ids, amounts, strict=True):
            record["paid"] = {"amount": amount}
            yield record

    reading(records)
    rows = read('é\n"', KIND, 64).rows
    assert rows == [
        ("007", "12345678901234567.890"),
        ("2027-01-04", "1000"),
        ("true", "1.50"),
        (str(2**70), "7"),
        ('é\n"', None),
    ]


def test_records_are_taken_as_they_come(reading):
    from ftran.formats.python.format import reader

    def endless(stream):
        while True:
            yield {"id": "a"}

    reading(endless)
    assert next(iter(reader(io.BytesIO(b"x"), request_type(KIND), 1000))).height < 100


def test_a_footer_is_checked(reading):
    kind = KIND + 'footer = { tag = "end", totals = { amount = "sum" } }'
    reading(lambda stream: [{"id": "a", "paid": {"amount": 2}}, {"end": {"sum": int(stream.read())}}])
    assert (read("2", kind).rows, refusal("3", kind).code) == ([("a", "2")], Code.TOTAL_MISMATCH)


def holding_itself(stream):
    yield (record := {"id": "a"})
    record["more"] = record
    yield record


@pytest.mark.parametrize(
    ("function", "code", "words"),
    [
        (lambda _: [{}, {"paid": {"amount": 0.1}}], "SETUP_FAULT", "the key paid.amount as record 2"),
        (lambda _: [{"id": float("nan")}], "SETUP_FAULT", "float under the key id"),
        (lambda stream: [{"id": stream.read()}], "SETUP_FAULT", "type bytes"),
        (lambda _: [("a", 1)], "SETUP_FAULT", "yielded a value of type tuple as record 1"),
        (lambda _: {"id": "a"}, "SETUP_FAULT", "returned a value of type dict"),
        (lambda _: None, "SETUP_FAULT", "returned None"),
        (holding_itself, "SETUP_FAULT", "levels as record 2"),
        (lambda _: sys.exit(0), "SETUP_FAULT", "own:read raised SystemExit"),
        (lambda stream: ({"id": int(line)} for line in stream), "UNREADABLE", "1 of its records. invalid"),
        (lambda _: [{"id": Decimal("NaN")}], "UNREADABLE", "refused the file"),
        (lambda _: [{"other": "a"}], "UNREADABLE", "any of the fields' keys"),
    ],
    ids=range(11),
)
def test_what_is_no_record_is_named(reading, function, code, words):
    reading(function)
    error = refusal("1\nx\n", KIND)
    assert (error.code, words in error.text) == (code, True), error.text


def test_keys_that_cannot_work_are_mistakes():
    for key in ('format = "python", ', 'reader = "own:read", ', 'extension = "edi", '):
        with pytest.raises(FtranError, match=key.split()[0]):
            request_type(KIND.replace(key, ""))


READER = """
import io, zipfile

def read(stream):
    if zipfile.is_zipfile(stream):
        stream = zipfile.ZipFile(stream).open("content")
    stream.seek(0)
    for line in io.TextIOWrapper(stream, "utf-8"):
        id, *parts = line.split()
        yield {"id": id, "parts": [{"part": part} for part in parts]}
"""


def test_children_come_through_encryption_and_are_corrected_as_json(site, keyring):
    site.configure(f"encryption = true\ngnupg_home = '{keyring.folder}'")
    site.sql("CREATE TABLE part (id text, part int)")
    (site.home / "own.py").write_text(READER)
    site.request_type(
        FILE + 'fields = [{ name = "id" }]\n'
        'children = [{ name = "parts", source = "parts", fields = [{ name = "part" }] }]\n'
        'services = [{ kind = "insert", table = "part", each = "parts" }]'
    )
    site.drop("a.edi.gz.gpg", keyring.encrypt(gzip.compress(b"A 1 2\nB 3 x\n")))
    assert (site.run().counts, site.shared_files()) == ((1, 1, 0, 0), ["archive/1/a.edi.gz.gpg"])
    site.ftran("rejects", 1, "-o", site.home)
    fixed = (site.home / "a.errors-1.edi").read_text().replace('"x"', '"4"')
    site.drop("a.errors-1.edi.gpg", keyring.encrypt(("\ufeff" + fixed.replace("\n", "\r\n")).encode()))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("content", "C 5")
        archive.writestr("styles", "")
    site.drop("b.edi.gpg", keyring.encrypt(packed.getvalue()))
    assert site.run().exit == 0
    assert site.sql("SELECT string_agg(id || part, ' ' ORDER BY part) FROM part") == [("A1 A2 B3 B4 C5",)]
    assert site.statuses() == ["PROCESSED", "IGNORE"]
