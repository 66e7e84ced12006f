"""Plans, retries, rejects and corrections of records that are not lines of text with names."""

import json

import pytest

from tests.formats.test_mainframe import packed, rdw

READER = (
    "def read(stream):\n    return ({'id': w[:1].decode(), 'n': int(w[1:])} for w in stream.read().split())"
)


def as_bytes(records, frame):
    return b"".join(frame(code.encode("cp037") + packed(number, 2)) for code, number in records)


MAINFRAME, PLACES = 'format = "fixed", encoding = "cp037"', ('"1-1"', '"2-3", usage = "packed"')
LAYOUTS = {
    "rdw": (f'{MAINFRAME}, record_prefix = "rdw"', PLACES, lambda records: as_bytes(records, rdw)),
    "length": (f"{MAINFRAME}, record_length = 3", PLACES, lambda records: as_bytes(records, bytes)),
    "arrays": (
        'format = "json", records_path = "data"',
        ('"[0]"', '"[1]"'),
        lambda records: json.dumps({"data": records}).encode(),
    ),
    "python": (
        'format = "python", reader = "own:read"',
        ('"id"', '"n"'),
        lambda records: " ".join(f"{code}{number}" for code, number in records).encode(),
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_file_is_planned_retried_and_corrected(site, name):
    file, (code, number), write = LAYOUTS[name]
    (site.home / "own.py").write_text(READER)
    site.sql(
        "CREATE TABLE known AS SELECT unnest('{A,C}'::text[]) AS id; CREATE TABLE entry (id text, n int)"
    )
    site.request_type(f"""
        file = {{ {file}, extension = "dat" }}
        fields = [{{ name = "id", source = {code}, references = "known.id" }},
                  {{ name = "n", source = {number}, type = "integer", max = 500 }}]
        services = [{{ kind = "insert", table = "entry" }}]""")
    # Packed, -250 and 250 hold the bytes of EBCDIC's line ends.
    site.drop("a.dat", write([("A", 250), ("B", -250), ("C", 999)]))
    (plan,) = site.ftran("plan", *site.run_arguments()[1:]).json["files"]
    assert (plan["processed"], plan["failed"], plan["tables"][0]["inserted"]) == (1, 2, 1)
    file_id = site.run().file["file_id"]
    site.sql("INSERT INTO known VALUES ('B')")
    site.ftran("mark", file_id, "--from", "ERROR", "--to", "RETRY")
    site.ftran("process", "--request-type", "T")
    assert site.statuses(file_id) == ["PROCESSED", "PROCESSED", "ERROR"]
    site.ftran("rejects", file_id, "-o", site.home)
    (rejects,) = site.home.glob("a.errors-*.dat")
    rejects.write_bytes(rejects.read_bytes().replace(b"999", b"9").replace(packed(999, 2), packed(9, 2)))
    assert site.ftran("correct", file_id, rejects, "--json").counts == (1, 0, 0, 0)
    assert site.sql("TABLE entry ORDER BY id") == [("A", 250), ("B", -250), ("C", 9)]
