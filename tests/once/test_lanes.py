"""How records are partitioned into lanes, and how those stop."""

import threading
import time

from ftran.engine import partition
from ftran.engine.work import Work
from tests.daemon.running import until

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


def test_a_lane_starts_no_unit_once_another_has_passed_the_limit_of_errors(site, monkeypatch):
    site.sql("CREATE TABLE entry (n int CHECK (n > 0))")
    site.configure("unit_records = 1")
    site.request_type('fields = [{ name = "n" }]\nservices = [{ kind = "insert", table = "entry" }]')
    site.drop("a.csv", "n\n-1\n2\n3\n-4\n")
    read, comes_after = Work.read, {1: "processed", 4: "failed"}

    def read_late(work, connection, unit):
        """The second lane is through with record 2, and waits for 4, when the first fails record 1."""
        is_ahead = threading.current_thread() is not threading.main_thread()
        if is_ahead and (count := comes_after.get(unit.first_record)):
            until(lambda: site.sql(f"SELECT {count} FROM ftran.file_request") == [(1,)])
            time.sleep(0.3)
        return read(work, connection, unit)

    monkeypatch.setattr(Work, "read", read_late)

    assert "TOO_MANY_ERRORS" in site.run("--threads", 2, "--max-errors", 0).output
    assert site.sql("SELECT processed, failed, pending FROM ftran.file_request") == [(1, 1, 2)]
