"""A zip of several files."""

import io
import json
import zipfile

import pytest

from tests.once.test_kill import kill
from tests.recovery import backups

TABLES = """
CREATE TABLE customer (code text PRIMARY KEY, name text);
CREATE TABLE payment (code text REFERENCES customer DEFERRABLE INITIALLY DEFERRED, amount int)"""
ENTITIES = """[entities.customer.sections]
Main = { table = "customer", code = "code" }
Payments = { table = "payment", code = "code" }
"""
CUSTOMERS = (
    'fields = [{ name = "code" }, { name = "name" }]\nservices = [{ kind = "upsert", table = "customer" }]'
)
PAYMENTS = """fields = [{ name = "code", references = "customer.code" }, { name = "amount" }]
services = [{ kind = "insert", table = "payment" }]"""
MEMBERS = """members = [
  { name = "customers%", request_type = "CUSTOMERS" }, { name = "%payments", request_type = "PAYMENTS" }]"""
FEED = '[feeds.daily]\nrequest_type = "T"\npath = "@SHARED_DIR/in"\n'
STATE = "SELECT (SELECT count(*) FROM customer), (SELECT coalesce(sum(amount), 0) FROM payment)"
both_ways = pytest.mark.parametrize("atomic", [False, True])


def packed(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def day(payments="A,1\nB,2", customers="A,Ann\nB,Bo", **more):
    files = {"out/Payments.CSV": f"code,amount\n{payments}\n", "customers_1.csv": f"code,name\n{customers}\n"}
    return packed(files | more)


def set_up(site, *, atomic=False, of_payments="", master="", rest=""):
    site.sql(TABLES)
    site.configure(master, FEED + rest)
    site.request_type(f"atomic = {str(atomic).lower()}\n{MEMBERS}")
    site.request_type(CUSTOMERS, "CUSTOMERS")
    site.request_type(f"{of_payments}\n{PAYMENTS}", "PAYMENTS")


def send(site, name, content):
    site.drop(name, content)
    return site.ftran("run", "--feed", "daily", "--json")


def plan(site):
    done = site.ftran("plan", "--feed", "daily")
    site.sql("ALTER TABLE ftran.file_request ALTER file_id RESTART")
    return done


def states(site):
    return " ".join(state for (state,) in site.sql("SELECT state FROM ftran.file_request ORDER BY file_id"))


def test_members_are_applied_in_their_order_and_the_zip_is_archived_once(site):
    set_up(site, master='receipt_path = "@SHARED_DIR/log"')
    assert "zip of CUSTOMERS (csv" in site.ftran("check").output
    junk = {"__MACOSX/._customers_1.csv": "x", "out/": "", "out/.DS_Store": "x", "Thumbs.db": "x"}
    site.drop("a.zip", day(**junk))
    planned = plan(site).output
    assert "4 records: 4 processed" in planned and "Table payment: 2 inserted" in planned
    done = site.ftran("run", "--feed", "daily")
    assert (done.exit, site.sql(STATE), states(site)) == (0, [(2, 3)], "COMPLETE COMPLETE COMPLETE")
    assert "Member Payments.CSV (file 3), of PAYMENTS: COMPLETE" in done.output
    assert [name for name in site.shared_files() if not name.startswith("log")] == ["archive/1/a.zip"]
    receipt = json.loads((site.shared / "log/a.zip.1.receipt.json").read_text())
    assert [member["counts"]["processed"] for member in receipt["members"]] == [2, 2]

    # Members keep their names, and one may be unchanged. The same records, packed anew, are a duplicate.
    assert send(site, "b.zip", day("A,10")).exit == 0
    assert send(site, "c.zip", day("B,2\nA,1")).file["error_code"] == "DUPLICATE_FILE"
    assert send(site, "b.zip", day("A,11")).file["error_code"] == "DUPLICATE_FILE"
    assert site.sql(STATE) == [(2, 13)]


def test_a_zip_with_any_fault_is_refused_whole(site):
    set_up(site, master="max_file_bytes = 50000")
    whole = day()
    for content, code, words in (
        (packed({"customers.csv": "code,name\n"}), "WRONG_MEMBERS", "has no file named %payments"),
        (packed({}), "WRONG_MEMBERS", "has no file named customers%"),
        (day(**{"../notes.txt": "x"}), "WRONG_MEMBERS", "has notes.txt, which is no member of T"),
        (day(**{"old\\payments.csv": "x"}), "WRONG_MEMBERS", "both Payments.CSV and payments.csv"),
        (packed({"customers_payments": "x"}), "WRONG_MEMBERS", "which is both customers% and %payments"),
        (day('A,"1'), "UNREADABLE", "Its member Payments.CSV was refused."),
        (day("A,1\n" * 7000, "A,Ann\n" * 7000), "TOO_LARGE", "once unpacked"),
        (whole[:-30], "UNREADABLE", "cut short"),
        (whole[:50] + b"\xff" + whole[51:], "UNREADABLE", "damaged"),
        (b"code,name\n", "UNREADABLE", "it is no zip"),
    ):
        done = send(site, "a.zip", content)
        assert (done.exit, done.file["error_code"], words in done.stderr) == (3, code, True), done.output
    assert site.sql(STATE) + site.sql("SELECT count(*) FROM ftran.work_unit") == [(0, 0), (0,)]
    assert send(site, "a.zip", whole).exit == 0


def test_a_members_failed_records_are_retried_and_corrected_like_any(site, tmp_path):
    set_up(site)
    send(site, "a.zip", day("A,1\nC,2\nB,x"))
    for command in (
        ["rejects", 1],
        ["mark", 1, "--from", "ERROR", "--to", "RETRY"],
        ["correct", 1, __file__],
    ):
        assert "Payments.CSV (file 3)" in site.ftran(*command).stderr
    assert "Member Payments.CSV (file 3)" in site.ftran("records", 1).stdout
    assert site.ftran("status", "--json").json["feeds"][0]["last_file"]["file_id"] == 1
    site.sql("INSERT INTO customer VALUES ('C')")
    site.ftran("mark", 3, "--from", "ERROR", "--to", "RETRY")
    site.ftran("process", "--request-type", "PAYMENTS")
    site.ftran("rejects", 3, "-o", tmp_path)
    (rejects,) = tmp_path.glob("Payments.errors-3.csv")
    rejects.write_text(rejects.read_text().replace("x", "4"))
    assert (site.ftran("correct", 3, rejects).exit, site.sql(STATE)) == (0, [(3, 7)])


@pytest.mark.parametrize("by_constraint", [False, True])
def test_an_atomic_zip_applies_nothing_and_blames_only_the_record_at_fault(site, by_constraint):
    set_up(site, atomic=True)
    if by_constraint:
        site.request_type(PAYMENTS.replace(', references = "customer.code"', ""), "PAYMENTS")
    site.drop("a.zip", day("A,1\nC,2\nB,3"))
    planned = plan(site)
    assert (planned.exit, "a.zip: would be ERROR" in planned.output) == (3, True)
    done = site.run()
    assert (done.exit, site.sql(STATE), states(site)) == (3, [(0, 0)], "FAILED FAILED FAILED")
    assert "Its member Payments.CSV (file 3) was rolled back" in done.stderr
    own = "SELECT file_id, record_no FROM ftran.file_request_detail WHERE error_message !~ 'rolled back'"
    assert (site.sql(own), site.shared_files()) == ([(3, 2)], ["error/1/a.zip"])
    assert "a part of that" in site.ftran("mark", 2, "--from", "ERROR", "--to", "RETRY").stderr
    assert "Have all of the zip sent again" in site.ftran("correct", 3, __file__).stderr
    assert (send(site, "a.zip", day("A,1\nB,3")).exit, site.sql(STATE)) == (0, [(2, 4)])


@both_ways
def test_a_held_member_holds_its_zip_and_the_feed(site, atomic):
    set_up(site, atomic=atomic)
    site.request_type(f"guards.tables.customer.max_changed = 0\n{CUSTOMERS}", "CUSTOMERS")
    send(site, "a.zip", day())
    # An overlap is asked about before any member is applied.
    assert send(site, "b.zip", day(customers="C,Cy")).json["error_code"] == "OVERLAP"
    assert (site.sql(STATE), states(site).split()[3:]) == ([(2, 3)], ["READY", "READY", "HELD"])
    assert "ftran approve 6 --new" in site.ftran("status").output
    assert "Its member Payments.CSV (file 6) is" in site.ftran("approve", 4).stderr
    assert (site.ftran("approve", 6, "--new").exit, site.sql(STATE)) == (0, [(3, 3)])

    assert send(site, "c.zip", day("A,10", "A,Anne")).exit == 3
    assert (send(site, "d.zip", day("A,100", "D,Di")).exit, site.sql(STATE)) == (3, [(3, 3)])
    site.ftran("decline", 8)
    site.run()
    assert site.sql(STATE) == [(4, 103 if atomic else 113)]
    ends = "CANCELLED DECLINED CANCELLED" if atomic else "COMPLETE DECLINED COMPLETE"
    assert states(site).endswith(f"{ends} COMPLETE COMPLETE COMPLETE")


def test_a_guard_on_a_later_member_of_an_atomic_zip_leaves_nothing_applied(site, portal):
    set_up(site, atomic=True, of_payments="guards.approval = true")
    portal.add_user("ann", "operator")
    portal.add_user("bo", "operator")
    portal.add_user("cy", "viewer", request_types=["T"])
    portal.api("ann").post("/api/request-types/T/files", files={"file": ("a.zip", day())}).raise_for_status()
    site.ftran("uploads")
    assert (site.sql(STATE), states(site)) == ([(0, 0)], "STOPPED READY HELD")
    assert 'href="/files/3"' in portal.client("bo").get("/files/1").raise_for_status().text
    assert portal.api("cy").get("/api/files/1").json()["members"] == []
    hold = {"hold_id": site.ftran("preview", 3, "--json").json["hold_id"]}
    portal.api("bo").post("/api/files/3/approve", json=hold).raise_for_status()
    portal.wait_for_uploads()
    assert (site.sql(STATE), states(site)) == ([(2, 3)], "COMPLETE COMPLETE COMPLETE")
    assert "2 files" in portal.client("bo").get("/files").text
    site.request_type(MEMBERS)
    site.request_type(PAYMENTS, "PAYMENTS")
    send(site, "b.zip", day("A,x"))
    assert "Completed with errors" in portal.client("cy").get("/files/4").text


def test_a_stopped_zip_is_cancelled_with_what_is_left_of_it(site):
    set_up(site, of_payments="max_errors = 0")
    assert send(site, "a.zip", day("A,x\nB,2")).json["error_code"] == "TOO_MANY_ERRORS"
    assert states(site) == "STOPPED COMPLETE STOPPED"
    assert "2 of its records had been applied" in site.ftran("cancel", 1).output
    assert (states(site), site.shared_files()) == ("CANCELLED COMPLETE CANCELLED", ["error/1/a.zip"])
    assert (send(site, "a.zip", day()).exit, site.sql(STATE)) == (0, [(2, 3)])


def test_an_undo_takes_back_all_members_and_a_recovery_replays_them(site, keyring):
    set_up(site, atomic=True, rest=ENTITIES, master=f"encryption = true\ngnupg_home = '{keyring.folder}'")
    site.sql("ALTER TABLE payment ADD PRIMARY KEY (code, amount)")
    site.ftran("db", "migrate")
    backup = backups.dump(site)
    send(site, "a.zip.gpg", keyring.encrypt(day()))
    send(site, "b.zip.gpg", keyring.encrypt(day("C,10", "C,Cy")))
    shown = site.ftran("undo", 4, "--json").json
    assert [(one["table"], one["conflicts"]) for one in shown["tables"]] == [("payment", 0), ("customer", 0)]
    assert (site.sql(STATE), site.ftran("undo", 4, "--yes").exit, site.sql(STATE)) == ([(3, 13)], 0, [(2, 3)])
    before = states(site)
    assert before.endswith("UNDONE UNDONE UNDONE")
    backups.restore(site, backup)
    done = site.ftran("recover", "--yes")
    assert (done.exit, site.sql(STATE), states(site)) == (0, [(2, 3)], before), done.output
    assert send(site, "c.zip.gpg", keyring.encrypt(day())).file["error_code"] == "DUPLICATE_FILE"
    assert send(site, "b.zip.gpg", keyring.encrypt(day("C,10", "C,Cy"))).exit == 0
    assert site.sql("SELECT bool_and(encrypted), count(*) FROM ftran.file_request") == [(True, 10)]


@both_ways
def test_each_record_is_applied_once_wherever_a_run_is_killed(site, atomic, stride=53):
    set_up(site, atomic=atomic)
    for number, nth in enumerate(range(20, 10_000, stride), 1):
        site.drop(f"{number}.zip", day(f"C{number},1", f"C{number},x"))
        with backups.killed_at(nth) as killed:
            site.run()
        customers, paid = site.sql(STATE)[0]
        assert customers - paid in ((0,) if atomic else (0, 1))
        done = site.run("--if-no-file", "ok")
        assert (done.exit, site.sql(STATE)) == (0, [(number, number)]), done.output
        if not killed.is_set():
            break
    assert {*states(site).split()} == {"COMPLETE"} and len(site.shared_files()) == number > 3


@pytest.mark.parametrize(("atomic", "left"), [(False, (2, 0)), (True, (0, 0))])
def test_sigkill_in_the_last_member_leaves_the_rest_to_the_next_run(site, atomic, left):
    set_up(site, atomic=atomic)
    site.drop("a.zip", day())
    kill(site, "after ftran.services.applier:Applier.apply 2")
    assert site.sql(STATE) == [left]
    assert (site.run().exit, site.sql(STATE), site.shared_files()) == (0, [(2, 3)], ["archive/1/a.zip"])


def test_a_zip_hides_what_its_members_hide_and_mistakes_are_named(site):
    set_up(site)
    site.request_type(CUSTOMERS.replace('"name" }', '"name", sensitive = true }'), "CUSTOMERS")
    send(site, "a.zip", day())
    assert site.sql("SELECT confidential FROM ftran.file_request WHERE file_id = 1") == [(True,)]
    site.request_type(f"{PAYMENTS}\nfile = {{ encryption = true, signed_by = ['{'A' * 40}'] }}", "SIGNED")
    site.request_type("process = false", "LATER")
    for toml, words in (
        (MEMBERS.replace("PAYMENTS", "PAYMENT"), "PAYMENT, which is no request type"),
        (MEMBERS.replace("PAYMENTS", "T"), "has members too"),
        (MEMBERS.replace("PAYMENTS", "SIGNED"), "takes only signed files"),
        ("atomic = true\n" + MEMBERS.replace("PAYMENTS", "LATER"), "is upload only"),
        (f"{MEMBERS}\n{CUSTOMERS}", "fields does not go with members"),
        (f'{CUSTOMERS}\nfile.format = "zip"', "has no members"),
    ):
        site.request_type(toml)
        assert words in site.run().stderr


def test_an_atomic_zip_takes_scripts_functions_and_lookups_into_its_transaction(site):
    set_up(site, atomic=True)
    site.request_type(
        'key = ["code"]\nrecord_id = ["code"]\nfields = [{ name = "code" }, { name = "name" }]\n'
        'services = [{ kind = "sql", file = "add.sql" }]',
        "CUSTOMERS",
        add="INSERT INTO customer SELECT code, name FROM records",
    )
    lookup = 'lookup = { table = "customer", match = { code = "code" }, take = "code" }, required = true'
    site.request_type(
        f'key = []\nfields = [{{ name = "code" }}, {{ name = "amount" }}, {{ name = "payer", {lookup} }}]\n'
        'services = [{ kind = "python", function = "paying:apply" }]',
        "PAYMENTS",
    )
    (site.home / "paying.py").write_text(
        "def apply(frame, connection):\n"
        "    for row in frame.select('payer', 'amount').rows():\n"
        "        connection.execute('INSERT INTO payment VALUES (%s, %s::int)', row)\n"
    )
    assert (send(site, "a.zip", day("A,1\nC,2")).exit, site.sql(STATE)) == (3, [(0, 0)])
    assert (send(site, "a.zip", day()).exit, site.sql(STATE)) == (0, [(2, 3)])
    assert (send(site, "b.zip", day("C,4", "A,Ann\nC,Cy")).exit, site.sql(STATE)) == (0, [(3, 7)])
