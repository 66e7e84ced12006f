"""Each statement format, from a draft to its corrected rejects."""

import pytest

from ftran.config.request_type import RequestType, TypeSource
from tests.formats.samples import read
from tests.formats.test_bai2 import FILE
from tests.formats.test_iso20022 import camt
from tests.formats.test_mt940 import MESSAGES, wrapped


@pytest.mark.parametrize(
    ("name", "content", "shipped", "total", "failed", "balance"),
    [
        ("day.bai", FILE, "BAI2", 9, 3, "1992.256"),
        ("day.940", wrapped(MESSAGES, "swift"), "MT940", 4, 2, "241.25"),
        ("day.xml", camt(8), "CAMT_053", 3, 2, "75.00"),
    ],
    ids=["bai2", "mt940", "camt"],
)
def test_a_drafted_statement_is_planned_run_retried_and_corrected(
    site, tmp_path, name, content, shipped, total, failed, balance
):
    path = site.drop(name, content)
    assert site.ftran("init", "--from", path, "--request-type", "T").exit == 0
    assert f"The shipped type {shipped} reads" in (site.home / "request_types/T.toml").read_text()
    site.sql((site.home / "request_types/T.sql").read_text())
    if shipped == "CAMT_053":
        # Its pending entry fails until the services look at the status.
        assert "is not BOOK" in site.ftran("plan", "--request-type", "T", path).stdout
        draft = (site.home / "request_types/T.toml").read_text()
        site.request_type(draft.replace('"insert"\n', """"insert"\nwhen = "status <> 'INFO'"\n"""))
    site.sql("ALTER TABLE t ADD CONSTRAINT money_in CHECK (amount >= 0)")
    assert f"{failed} failed" in site.ftran("plan", "--request-type", "T", path).stdout
    done = site.run()
    assert (done.counts, done.file["groups"]["statement"]["empty"]) == ((total - failed, failed, 0, 0), 1)
    file_id = done.file["file_id"]
    assert site.ftran("mark", file_id, "--from", "ERROR", "--to", "RETRY").exit == 0
    assert f"{failed} failed" in site.ftran("process", "--request-type", "T").output
    rejects = tmp_path / f"rejects{path.suffix}"
    assert site.ftran("rejects", file_id, "--output", rejects).exit == 0
    site.sql("ALTER TABLE t DROP CONSTRAINT money_in")
    assert (
        f"{failed} records: {failed} processed" in site.ftran("correct", file_id, rejects, "--rejects").output
    )
    assert site.sql("SELECT count(*), sum(amount)::text FROM t") == [(total, balance)]
    site.drop(name, content)
    assert site.run().file["error_code"] == "DUPLICATE_FILE"


def test_a_stored_type_whose_groups_share_a_name_still_reads_its_files():
    groups = "".join(f'[[groups]]\nname = "batch"\nheader.tag = "{tag}"\n' for tag in "AB")
    toml = f'fields = [{{ name = "id", source = "2-2" }}]\nfile.format = "fixed"\n{groups}'
    assert read("A\nB\nR1\n", RequestType.stored(TypeSource("T", toml, {}))).rows == [("1",)]
