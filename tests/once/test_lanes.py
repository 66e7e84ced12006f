"""How records are dealt into lanes."""

from ftran.engine import partition

LOG = """
key = ["account"]
fields = [{ name = "account" }, { name = "note" }]
services = [{ kind = "insert", table = "entry" }]
"""


def test_a_key_keeps_its_lane_when_records_are_so_large_that_a_unit_holds_few(site, monkeypatch):
    monkeypatch.setattr(partition, "_ROUND_BYTES", 10_000)
    site.sql("CREATE TABLE entry (account text, note text, backend int DEFAULT pg_backend_pid())")
    site.request_type(LOG)
    site.drop("a.csv", "account,note\n" + "".join(f"A{n % 20},{'x' * 200}{n}\n" for n in range(400)))

    assert site.run("--threads", 2).counts == (400, 0, 0, 0)
    assert site.sql("SELECT count(DISTINCT backend) FROM entry") == [(2,)]
    assert site.sql("SELECT account FROM entry GROUP BY 1 HAVING count(DISTINCT backend) > 1") == []
