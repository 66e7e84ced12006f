"""The first release stored a cell ="007" with its wrapper."""

import hashlib
import shutil

import pytest

from ftran.formats.delimited import rows
from ftran.store import migrations

FIELDS = 'fields = [{ name = "id", required = true{} }, { name = "amount" }]'
SERVICES = 'services = [{ kind = "insert", table = "payment" }]'


def lines(*numbers):
    return "id,amount\n" + "".join(f'="00{number}",{number}\n' for number in numbers)


def as_released(site, monkeypatch, rule="", *, purged=False):
    site.sql("CREATE TABLE payment (id text PRIMARY KEY, amount int)")
    site.request_type(f"{FIELDS.replace('{}', rule)}\n{SERVICES}")
    site.drop("a.csv", lines(1, 2, 3))
    with monkeypatch.context() as then:
        then.setattr(rows, "unwrapped", lambda cells: cells)
        site.run()
    if purged:
        site.ftran("purge", "--older-than", 0)
    site.sql("DELETE FROM ftran.record_digests; DELETE FROM ftran.hash_run")
    # As the first release hashed it: the columns by name, with the wrappers on.
    fingerprint = hashlib.sha256("".join(f'{n}\x1f="00{n}"\x1e' for n in (1, 2, 3)).encode()).hexdigest()
    forget = "compared_by = NULL, records_sha256 = %s, sampled = NULL, sample_no = NULL"
    site.sql(f"UPDATE ftran.file_request SET {forget}", fingerprint)
    site.sql(next(migrations.FOLDER.glob("*_wrapped_cells.sql")).read_text())


def saved_by_excel(*numbers):
    return lines(*numbers).replace('="', "").replace('"', "")


@pytest.mark.parametrize(
    ("then", "now", "code"),
    [
        ("", 'record_id = ["id"]', None),
        ("", "", "OVERLAP"),
        (', expr = "substr(id, 3, 3)"', 'record_id = ["id"]', None),
    ],
)
def test_its_records_are_known_when_they_come_again(site, monkeypatch, then, now, code):
    as_released(site, monkeypatch, then)
    site.request_type(f"{now}\n{FIELDS.replace('{}', '')}\n{SERVICES}")
    site.drop("b.csv", lines(3, 2, 1))
    assert site.run().file["error_code"] == "DUPLICATE_FILE"
    site.drop("c.csv", lines(1, 2, 3, 4))
    assert site.run().file["error_code"] == code
    if code:
        site.ftran("approve", 3, "--new")
    assert site.sql("SELECT amount FROM payment ORDER BY 1") == [(1,), (2,), (3,), (4,)]


@pytest.mark.parametrize(("now", "code"), [("", "OVERLAP"), ('record_id = ["id"]', None)])
def test_purged_records_are_known_from_the_archive(site, monkeypatch, now, code):
    as_released(site, monkeypatch, purged=True)
    site.request_type(f"{now}\n{FIELDS.replace('{}', '')}\n{SERVICES}")
    site.drop("b.csv", saved_by_excel(3, 2, 1))
    assert site.run().file["error_code"] == "DUPLICATE_FILE"
    site.drop("c.csv", saved_by_excel(1, 2, 3, 4))
    assert site.run().file["error_code"] == code
    assert site.sql("SELECT count(*) FROM payment") == [(3 if code else 4,)]


def test_a_purged_file_that_has_left_the_archive_is_known_by_its_fingerprint(site, monkeypatch):
    as_released(site, monkeypatch, purged=True)
    shutil.rmtree(site.shared / "archive" / "1")
    site.drop("b.csv", lines(1, 2, 3).replace("\n", "\r\n"))
    site.drop("c.csv", saved_by_excel(1, 2, 3))
    site.drop("d.csv", saved_by_excel(4, 5, 6))
    assert [file["error_code"] for file in site.run().json["files"]] == ["DUPLICATE_FILE"] * 2 + [None]
