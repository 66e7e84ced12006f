"""The first release stored a cell ="007" with its wrapper."""

import pytest

from ftran.formats.delimited import rows
from ftran.store import migrations

FIELDS = 'fields = [{ name = "id", required = true{} }, { name = "amount" }]'
SERVICES = 'services = [{ kind = "insert", table = "payment" }]'


def lines(*numbers):
    return "id,amount\n" + "".join(f'="00{number}",{number}\n' for number in numbers)


@pytest.mark.parametrize(
    ("then", "now", "code"),
    [
        ("", 'record_id = ["id"]', None),
        ("", "", "OVERLAP"),
        (', expr = "substr(id, 3, 3)"', 'record_id = ["id"]', None),
    ],
)
def test_its_records_are_known_when_they_come_again(site, monkeypatch, then, now, code):
    site.sql("CREATE TABLE payment (id text PRIMARY KEY, amount int)")
    site.request_type(f"{FIELDS.replace('{}', then)}\n{SERVICES}")
    site.drop("a.csv", lines(1, 2, 3))
    with monkeypatch.context() as as_released:
        as_released.setattr(rows, "unwrapped", lambda cells: cells)
        site.run()
    site.sql("DELETE FROM ftran.record_digests")
    site.sql("UPDATE ftran.file_request SET compared_by = NULL, records_sha256 = NULL, sampled = NULL")
    site.sql(next(migrations.FOLDER.glob("*_wrapped_cells.sql")).read_text())

    site.request_type(f"{now}\n{FIELDS.replace('{}', '')}\n{SERVICES}")
    site.drop("b.csv", lines(3, 2, 1))
    assert site.run().file["error_code"] == "DUPLICATE_FILE"
    site.drop("c.csv", lines(1, 2, 3, 4))
    assert site.run().file["error_code"] == code
    if code:
        site.ftran("approve", 3, "--new")
    assert site.sql("SELECT amount FROM payment ORDER BY 1") == [(1,), (2,), (3,), (4,)]
