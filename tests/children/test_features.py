"""Children in what happens to a file after it is read: repeats, retries, undo, posts, secrecy and pages."""

import re
from datetime import date

import pytest

from ftran.errors import FtranError
from tests.children.payments import (
    INSERTS,
    TABLES,
    Payment,
    messages,
    name_for,
    request_type,
    send,
    stored,
    written,
)
from tests.once.test_kill import kill
from tests.recovery.backups import dump, post, restore
from tests.secrecy.people import hidden
from tests.workers.test_pools import POOL, pool  # noqa: F401

ONE = Payment("P1", "3.00", [("A", "1.00"), ("B", "2.00")], ["thanks"])
TWO = Payment("P2", "5.00", [("C", "5.00")])
OTHERWISE = ONE._replace(allocations=[("A", "2.00"), ("B", "1.00")])
ENTITY = """[entities.payment.sections]
Main = { table = "payment", code = "id" }
Allocations = { table = "allocation", code = "id" }
Notes = { table = "note", code = "id" }"""


def test_childrens_values_count_in_a_repeat_but_not_their_order_spelling_or_format(site):
    site.sql(TABLES)
    site.request_type(request_type("csv", top='record_id = ["id"]'))
    assert send(site, "csv", "a", [ONE, TWO, ONE, OTHERWISE]).counts == (2, 1, 1, 0)
    assert messages(site)[4].endswith("which differs in allocations")
    site.request_type(request_type("xml", top='record_id = ["id"]'))
    alike = ONE._replace(allocations=[("B", "2"), ("A", "1.0")])
    assert send(site, "xml", "b", [OTHERWISE, ONE, alike, TWO]).file["error_code"] == "DUPLICATE_FILE"
    assert send(site, "xml", "c", [alike, TWO._replace(notes=["late"])]).counts == (0, 1, 1, 0)
    assert messages(site, 3)[2].endswith("which differs in notes")
    assert stored(site) == [ONE, TWO]

    services = 'services = [{ kind = "insert", table = "note", each = "notes" }]'
    site.request_type(request_type("csv", services, "skip_duplicates = true"), "D")
    site.drop("d.csv", written("csv", [ONE, alike, OTHERWISE]))
    assert site.run(code="D").counts == (2, 0, 1, 0)


def test_a_plan_a_retry_history_and_an_undo_take_a_record_with_its_children(site):
    site.sql(TABLES + "; ALTER TABLE allocation ADD CONSTRAINT not_yet CHECK (invoice <> 'C')")
    site.configure(rest=ENTITY)
    site.request_type(request_type("fixed"))
    assert site.ftran("db", "migrate").exit == 0
    third = Payment("P3", "1.00", [("A", "1.00")])
    path = site.drop(name_for("fixed", "a"), written("fixed", [TWO, ONE, third]))
    plan = site.ftran("plan", "--request-type", "T", path, "--json")
    assert {one["table"]: one["inserted"] for one in plan.json["files"][0]["tables"]} == {
        "allocation": 3,
        "note": 1,
        "payment": 2,
    }
    assert (site.run().counts, stored(site)) == ((2, 1, 0, 0), [ONE, third])
    site.sql("ALTER TABLE allocation DROP CONSTRAINT not_yet")
    assert site.ftran("mark", 2, "--from", "ERROR", "--to", "RETRY").exit == 0
    site.ftran("process", "--request-type", "T")
    assert stored(site) == [ONE, TWO, third]
    assert site.sql("SELECT code, record_no, count(*) FROM ftran.history_row GROUP BY 1, 2 ORDER BY 1") == [
        ("P1", 2, 4),
        ("P2", 1, 2),
        ("P3", 3, 2),
    ]
    assert site.ftran("undo", 2, "--yes").exit == 0
    assert site.sql("TABLE allocation") == stored(site) == []


def test_an_undo_that_skips_conflicts_leaves_a_record_whole(site):
    site.sql(TABLES)
    site.configure(rest=ENTITY)
    site.request_type(request_type("csv"))
    assert site.ftran("db", "migrate").exit == 0
    send(site, "csv", "a", [ONE, TWO])
    site.sql("UPDATE allocation SET invoice = 'Z' WHERE invoice = 'A'")
    assert "another part of its record stays" in site.ftran("undo", 1, "--yes", "--skip-conflicts").output
    assert stored(site) == [ONE._replace(allocations=[("Z", "1.00"), ("B", "2.00")])]


def test_a_footer_sums_a_childs_field_and_rejects_restate_it(site):
    site.sql(TABLES)
    footer = 'footer = { tag = "T", totals = { "allocations.part" = 2 } }'
    site.request_type(request_type("csv", top=footer.replace("allocations.", "")))
    assert 'write "allocations.part"' in site.ftran("check").output
    site.request_type(request_type("csv", top=footer))
    lines = written("csv", [ONE, Payment("P3", "9"), TWO._replace(amount="6")])
    for content, words in ((f"{lines}T,8.01", "add up to 8"), (f"{lines}A,D,x\nT,8", "record on line 6")):
        site.drop("a.csv", content)
        done = site.run()
        assert (done.file["error_code"], words in done.stderr) == ("TOTAL_MISMATCH", True), done.stderr
    site.drop("a.csv", f"{lines}T,8.00\n")
    assert site.run().counts == (2, 1, 0, 0)
    site.ftran("rejects", 3, "-o", site.home / "rejects.csv")
    assert (site.home / "rejects.csv").read_text() == "P,P2,6\nA,C,5.00\nT,5.00\n"
    assert re.search(
        r"allocations.part +8.00 +3.00 .*5.00",
        site.ftran("reconcile", "--from", date.today(), "--to", date.today()).stdout,
    )


def test_a_retry_does_not_overwrite_what_a_later_child_has_set(site):
    site.sql(
        "CREATE TABLE invoice (invoice text PRIMARY KEY, part numeric CONSTRAINT small CHECK (part < 2))"
    )
    service = '{ kind = "upsert", table = "invoice", each = "allocations", when = "part > 0 AND amount > 0" }'
    site.request_type(request_type("json", f"services = [{service}]"))
    assert send(site, "json", "a", [ONE, TWO]).counts == (0, 2, 0, 0)
    send(site, "json", "b", [Payment("P9", "1.5", [("B", "1.5"), ("C", "0")])])
    site.sql("ALTER TABLE invoice DROP CONSTRAINT small")
    assert site.ftran("mark", 1, "--from", "ERROR", "--to", "RETRY").exit == 0
    site.ftran("process", "--request-type", "T")
    assert site.statuses() == ["ERROR", "PROCESSED"] and "record 1 of file 2" in messages(site)[1]
    assert site.sql("SELECT invoice, part::text FROM invoice ORDER BY 1") == [("B", "1.5"), ("C", "5.00")]


def test_an_upload_waits_with_its_children_and_a_post_gives_them_as_lists(site):
    site.sql(TABLES)
    site.request_type(request_type("fixed", top="process = false"))
    assert send(site, "fixed", "a", [ONE]).counts == (0, 0, 0, 1)
    site.request_type(request_type("fixed"))
    site.ftran("process", "--request-type", "T")
    records = [
        {"id": "P2", "amount": 5, "allocations": [{"invoice": "C", "part": 5e0}]},
        {"id": "P3", "amount": "2", "allocations": [{"invoice": "C", "part": "1"}]},
    ]
    with pytest.raises(FtranError, match=r"lacks the field .*part"):
        post(site, [{"id": "P4", "allocations": [{"part": 1}, {"parts": 1}]}])
    post(site, records)
    assert stored(site) == [ONE, TWO]
    assert "is not the sum of allocations.part" in messages(site, 2)[2]


def test_the_record_page_shows_children_but_no_sensitive_value(site, portal):
    site.sql(TABLES)
    site.request_type(request_type("csv", rules="", invoice=", sensitive = true, max_length = 9"))
    many = [(f"SECRET{'!' * 9 * (n == 300)}", f"{n}.25") for n in range(1, 451)]
    done = send(
        site,
        "csv",
        "a",
        [Payment("P1", "1", many), Payment("P2", "1", [("SECRET", "1,5")])],
        "--error-log-path",
        "@SHARED_DIR/log",
    )
    assert hidden(site) == {"allocation.invoice"}
    client = portal.client("operator")
    first, second = (client.get(f"/files/1/records/1?after={after}").text for after in (0, 400))
    assert re.findall(r">(\d+)\.25<", first) == [*map(str, range(1, 201)), "300"]
    assert re.findall(r">(\d+)\.25<", second) == ["300", *map(str, range(401, 451))]
    assert "is longer than 9 characters (child 300, on line 301)" in first
    answer = portal.api("operator").get("/api/files/1/records/1")
    shown = answer.json()["children"]["allocations"][299]
    assert (shown["line"], shown["values"]["part"], shown["failed"]) == (301, "300.25", True)
    logs = "".join(path.read_text() for path in site.shared.rglob("*.errors.csv"))
    assert "child 300" in logs
    assert "SECRET" not in done.output + first + answer.text + logs + client.get("/files/1/records/2").text


def test_a_kill_leaves_no_record_in_part_and_a_restored_database_gets_them_back(site):
    site.sql(TABLES)
    site.configure("unit_records = 1")
    site.request_type(request_type("csv", top="service_logs = true"))
    assert site.ftran("db", "migrate").exit == 0
    before, banned = dump(site), Payment("P3", "1.00", [("A", "1.00"), ("BANNED", "0.00")])
    site.drop("a.csv", written("csv", [ONE, banned, TWO]))
    kill(site, "after ftran.services.applier:Applier.apply 3", "--threads", 1)
    assert stored(site) == [ONE]
    assert (site.run().counts, stored(site)) == ((2, 1, 0, 0), [ONE, TWO])
    restore(site, before)
    assert site.ftran("recover", "--yes").exit == 0
    assert (stored(site), site.statuses()) == ([ONE, TWO], ["PROCESSED", "ERROR", "PROCESSED"])


def test_a_guard_counts_childrens_rows_and_a_worker_applies_them(site, pool):  # noqa: F811
    site.sql(f"{TABLES}; CREATE TABLE invoice (invoice text PRIMARY KEY, part numeric)")
    site.sql("INSERT INTO invoice VALUES ('A'), ('B'), ('C')")
    services = INSERTS[:-1] + '{ kind = "update", table = "invoice", each = "allocations" }]'
    site.request_type(request_type("xml", services, "guards = { max_changed = 2 }"))
    pool.start()
    assert send(site, "xml", "a", [ONE], *POOL).counts == (1, 0, 0, 0)
    more = [OTHERWISE._replace(id="P3"), TWO]
    assert (send(site, "xml", "b", more, *POOL).file["status"], stored(site)) == ("HELD", [ONE])
