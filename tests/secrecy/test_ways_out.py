"""The ways out that the sweep does not take: encrypted files, the server's log, shared folders and more."""

import json
from pathlib import Path

import psycopg
import pytest

from ftran.config.home import Home
from ftran.secrecy import causes
from ftran.store import migrations
from tests.fixtures.webhook import SECRET
from tests.outbox.test_publishing import subscriber, taken
from tests.secrecy import people
from tests.secrecy.people import MARKER

ROWS = f"code,name,ssn,credit\nP1,Ann,{MARKER},5\nP2,Bo,{MARKER}2,-1\n"
UNMARKED = people.PEOPLE.replace(", sensitive = true", "")
ENCRYPTED = "\nfile = { encryption = true }"


@pytest.fixture
def crm(site, webhook):
    (site.home / "secret").write_text(SECRET)
    return subscriber(webhook, entity="person")


def test_a_plain_file_publishes_no_value_that_came_encrypted(site, webhook, crm, keyring):
    secret = (
        'fields = [{ name = "code" }, { name = "ssn" }]\nservices = [{ kind = "upsert", table = "person" }]'
    )
    types = {"T": secret + ENCRYPTED, "CREDIT": people.CREDIT, "REMOVAL": people.REMOVAL}
    people.set_up(site, f"gnupg_home = '{keyring.folder}'", crm, **types)
    people.run(site, "T", keyring.encrypt(f"code,ssn\nP1,{MARKER}\n".encode()))
    said = people.run(
        site, "CREDIT", "code,credit\nP1,-1\nP1,7\n", "--error-log-path", "@SHARED_DIR/log"
    ).output
    people.run(site, "REMOVAL", "code\nP1\n")
    _, credited, removed = taken(webhook)
    assert (credited["key"], credited["Details"]["credit"]["after"]) == ({"code": "P1"}, "7")
    assert (removed["withheld"], list(removed["Details"])) == (["ssn"], ["code", "credit"])
    assert MARKER not in said + str(webhook.tries) + (site.shared / "log/CREDIT.csv.2.errors.csv").read_text()


def test_a_sensitive_code_is_not_published(site, webhook, crm):
    people.set_up(
        site, "", crm, T=UNMARKED.replace('"code"', '"code", sensitive = true'), REMOVAL=people.REMOVAL
    )
    people.run(site, "T", f"code,name,ssn,credit\n{MARKER},Ann,1,5\n")
    people.run(site, "REMOVAL", f"code\n{MARKER}\n")
    assert [event["code"] for event in taken(webhook)] == [None, None]
    assert MARKER not in str(webhook.tries)


def test_posts_wait_while_a_mistake_hides_what_is_sensitive(site, webhook, crm):
    people.set_up(site, "", crm, T=people.PEOPLE + "[[", CREDIT=people.CREDIT)
    site.sql("INSERT INTO person VALUES ('P1', 'Ann', %s, 1)", MARKER)
    assert "T.toml" in people.run(site, "CREDIT", "code,credit\nP1,7\n").output
    assert webhook.tries == []
    site.request_type(people.PEOPLE)
    site.sql("UPDATE ftran.outbox_delivery SET next_try_at = now()")
    site.ftran("outbox", "--deliver")
    assert [event["Details"] for event in taken(webhook)] == [{"credit": {"before": "1", "after": "7"}}]


@pytest.mark.parametrize("kind", ["encrypted", "sensitive", "plain"])
def test_secret_rejects_are_not_written_into_a_shared_folder(site, keyring, tmp_path, kind):
    toml = {"encrypted": UNMARKED + ENCRYPTED, "sensitive": people.PEOPLE, "plain": UNMARKED}[kind]
    people.set_up(site, f"gnupg_home = '{keyring.folder}'", T=toml)
    people.run(site, "T", keyring.encrypt(ROWS.encode()) if kind == "encrypted" else ROWS)
    (tmp_path / "link").symlink_to(site.shared / "log")
    for path in (site.shared / "in/rejects.csv", tmp_path / "link/rejects.csv"):
        done = site.ftran("rejects", 1, "-o", path)
        assert (path.exists(), "INVALID_PATH" in done.output) == (kind == "plain", kind != "plain")
    assert site.ftran("rejects", 1, "-o", site.home / "rejects.csv").exit == 0
    assert MARKER in (site.home / "rejects.csv").read_text()


def test_a_function_does_not_run_on_secrets_until_the_servers_log_is_quiet(
    site, admin_url, database_name, keyring, tmp_path_factory
):
    people.set_up(site, f"gnupg_home = '{keyring.folder}'", T=people.BY_PYTHON + ENCRYPTED)
    site.sql("INSERT INTO person VALUES ('P1', 'Ann', NULL, 1)")
    with psycopg.connect(admin_url, autocommit=True) as admin:
        for setting in (
            "log_min_messages = warning",
            "log_error_verbosity = default",
            "log_statement = 'all'",
        ):
            admin.execute(f"ALTER DATABASE {database_name} SET {setting}")
        refused = people.run(site, "T", keyring.encrypt(b"code,credit\nP1,-735190\n"))
        assert refused.exit == 1 and "ALTER ROLE tester SET log_min_messages" in site.ftran("check").output
        for cure in refused.output.split("`")[1].split(";")[:-1]:
            admin.execute(cure.replace(" SET ", f" IN DATABASE {database_name} SET "))
    assert site.run().counts == (0, 1, 0, 0)
    logs = "".join(map(Path.read_text, tmp_path_factory.getbasetemp().glob("cluster*/var/**/*.log")))
    assert "UPDATE person SET credit" in logs and "-735190" not in logs


def test_a_refusal_at_the_end_of_a_plan_a_file_or_an_undo_is_not_in_the_servers_log(
    site, admin_url, database_name, tmp_path_factory
):
    snapshot = (
        people.PEOPLE
        + 'snapshot = { table = "person", max_missing_percent = 100 }\nguards = { max_deleted = 9 }'
    )
    people.set_up(site, T="atomic = true" + people.PEOPLE, ALL=snapshot)
    site.sql(
        "ALTER TABLE person ADD EXCLUDE ((left(ssn, 7)) WITH =) DEFERRABLE INITIALLY DEFERRED;"
        "CREATE TABLE claim (who text REFERENCES person (ssn))"
    )
    with psycopg.connect(admin_url, autocommit=True) as admin:
        for setting in ("log_min_messages = warning", "log_error_verbosity = default"):
            admin.execute(f"ALTER DATABASE {database_name} SET {setting}")
    site.drop("T.csv", ROWS.replace("-1", "1"))
    assert "ROLLED_BACK" in site.ftran("plan", *site.run_arguments()[1:], "--json").output
    assert site.run().file["error_code"] == "ROLLED_BACK"
    file_id = people.run(site, "T", ROWS.partition("P2")[0]).file["file_id"]
    site.sql("INSERT INTO claim VALUES (%s)", MARKER)
    assert "UNDO_CONFLICT" in site.ftran("undo", file_id, "--yes").output
    site.request_type(people.CREDIT, "CREDIT")
    file_id = people.run(site, "CREDIT", "code,credit\nP1,7\n").file["file_id"]
    site.sql("ALTER TABLE person ADD CHECK (credit <> 5)")
    assert "CANNOT_UNDO" in site.ftran("undo", file_id, "--yes").output
    assert "claim_who_fkey" in people.run(site, "ALL", "code,name,ssn,credit\nP3,Cy,3,1\n").output
    logs = "".join(map(Path.read_text, tmp_path_factory.getbasetemp().glob("cluster*/var/**/*.log")))
    assert "A row was refused" in logs and MARKER not in logs


@pytest.mark.parametrize(
    ("fault", "when"),
    [
        ("RAISE insufficient_privilege USING MESSAGE = NEW.ssn", "TRIGGER f BEFORE INSERT ON person"),
        (
            "EXECUTE 'SELECT FROM ' || NEW.ssn",
            "CONSTRAINT TRIGGER f AFTER INSERT ON person INITIALLY DEFERRED",
        ),
    ],
)
def test_a_fault_that_a_trigger_words_is_not_in_the_servers_log(
    site, admin_url, database_name, tmp_path_factory, fault, when
):
    people.set_up(site, T="atomic = true" + people.PEOPLE)
    site.sql(
        f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {fault}; END $$;"
        f"CREATE {when} FOR EACH ROW EXECUTE FUNCTION f()"
    )
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {database_name} SET log_min_messages = warning")
    assert "SETUP_FAULT" in people.run(site, "T", ROWS.partition("P2")[0]).output
    logs = "".join(map(Path.read_text, tmp_path_factory.getbasetemp().glob("cluster*/var/**/*.log")))
    assert "A function failed" in logs and MARKER not in logs.upper()


def test_the_cause_of_a_stop_quotes_no_column_that_was_marked_since_the_file_came(site, portal):
    feed = '[feeds.credit]\nrequest_type = "T"\npath = "@SHARED_DIR/in"'
    people.set_up(site, "", feed, T=people.CREDIT)
    site.sql(
        f"INSERT INTO person VALUES ('P1', 'Ann', '{MARKER}', 1);"
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS"
        " $$ BEGIN RAISE insufficient_privilege USING MESSAGE = NEW.ssn; END $$;"
        "CREATE TRIGGER f BEFORE UPDATE ON person FOR EACH ROW EXECUTE FUNCTION f()"
    )
    site.drop("a.csv", "code,credit\nP1,2\n")
    assert MARKER in site.ftran("run", "--feed", "credit").output
    portal.add_user("limited", "operator", ["T"])

    def shown(name):
        return [MARKER in portal.api(name).get(f"/api/{path}").text for path in ("feeds", "files/1")]

    assert (shown("operator"), shown("limited")) == ([True, True], [False, False])
    site.request_type(people.PEOPLE, "PEOPLE")
    assert shown("operator") == [False, False]
    again = site.ftran("run", "--feed", "credit").output
    assert "SETUP_FAULT" in again and MARKER not in again


def test_the_databases_words_go_only_to_a_user_who_may_see_the_rows(site, portal):
    people.set_up(site, T=people.CREDIT)
    site.sql("INSERT INTO person VALUES ('P1', 'Annabel', NULL, 1)")
    people.run(site, "T", "code,credit\nP1,-1\n")
    portal.add_user("limited", "viewer", ["T"])
    portal.add_user("given", "viewer", ["T"], ["person"])
    for name in ("viewer", "given", "limited"):
        for path in ("records", "causes", "error-list"):
            shown = portal.api(name).get(f"/api/files/1/{path}").text
            assert "breaks a rule" in shown and ("Annabel" in shown) == (name != "limited")


def test_a_scripts_message_quotes_other_rows_only_to_those_who_may_see_them(site, portal):
    script = "SELECT record_no, 'is a twin of ' || name || ', at most 1 allowed' FROM records, person"
    twin = 'key = []\nfields = [{ name = "code" }]\nservices = [{ kind = "sql", file = "twin.sql" }]'
    people.set_up(site, 'receipt_path = "@SHARED_DIR/receipts"')
    site.request_type(twin, twin=script + " -- 100% {sure}")
    site.sql("INSERT INTO person VALUES ('P1', 'Annabel Ébène 王', NULL, 1)")
    people.run(site, "T", "code\nP2\n")
    portal.add_user("limited", "operator", ["T"])
    portal.add_user("given", "operator", ["T"], ["person"])
    masked = "is a twin of …, at most 1 allowed"
    for name in ("operator", "given", "limited"):
        api = portal.api(name)
        shown = [api.get(f"/api/files/1/{path}").text for path in ("records", "causes", "error-list")]
        shown.append(api.post("/api/request-types/T/preview", files={"file": ("b.csv", "code\nP3\n")}).text)
        for text in shown:
            assert (masked in text, "Annabel" in text) == (name == "limited", name != "limited"), text
    (receipt,) = site.shared.glob("receipts/*")
    assert json.loads(receipt.read_text())["errors"][0]["message"].endswith(masked)
    with site.db.transaction():
        causes.limit_to_sender(site.db, Home.load(site.home), 1)
        assert site.sql("SELECT error_message FROM ftran.file_request_record") == [(masked,)]

    repeats = "SELECT record_no, 'repeats row ' || 7 || ' of ' || name, NULL, true AS duplicate "
    repeats += "FROM records, person"
    site.request_type(twin, twin=repeats)
    site.drop("repeats.csv", "code\nP5\n")
    skipped = portal.api("limited").get(f"/api/files/{site.run().file['file_id']}/records").text
    assert "repeats row 7 of …" in skipped and "Annabel" not in skipped

    site.request_type("guards = { approval = true }\n" + twin, twin=script)
    site.drop("held.csv", "code\nP4\n")
    assert "HELD" in site.run().output
    ((held,),) = site.sql("SELECT file_id FROM ftran.file_hold")
    (refusal,) = portal.api("limited").get(f"/api/files/{held}/preview").json()["hold"]["preview"]["refusals"]
    assert refusal["message"] == "was refused by a rule of this type of update"


def test_old_history_comes_only_from_the_command_and_goes_with_an_undo(site, portal):
    people.set_up(site)
    people.migrate_history(site)
    api, file = portal.api("operator"), {"file": ("a.csv", "ID,AT,BY,CODE,NAME,TAX_NUM\n")}
    assert api.get("/api/request-types").json() == []
    for path in ("request-types/OLD_HIST/files", "request-types/OLD_HIST/preview"):
        assert api.post(f"/api/{path}", files=file).json()["code"] == "UNKNOWN_REQUEST_TYPE"
    assert api.post("/api/ingest/OLD_HIST", json={"records": []}).json()["code"] == "UNKNOWN_REQUEST_TYPE"
    assert api.post("/api/files/1/correct", files=file).status_code == 403
    assert site.ftran("undo", 1, "--yes").exit == 0
    assert site.ftran("history", "person", "P1", "--json").json == {"PersonEntityHistory": []}
    (table,) = site.ftran("migrate-history", "--json").json["tables"]
    assert (table["read"], table["not_loaded"], table["events"], table["withdrawn"]) == (1, 1, 0, 1)


def test_an_upgrade_learns_what_earlier_files_wrote(site):
    people.set_up(site, T=UNMARKED, U=people.CREDIT.replace("update", "insert").replace("person", "other"))
    site.sql("CREATE TABLE other (code text, credit text)")
    people.run(site, "T", ROWS)
    people.run(site, "U", "code,credit\nP1,1\n")
    query = "SELECT DISTINCT request_type, relation::text, column_names FROM ftran.written_table ORDER BY 1"
    noted = site.sql(query)
    site.sql(
        "DROP TABLE ftran.written_table; DROP INDEX ftran.file_request_encrypted;"
        "DROP FUNCTION ftran.note_written_table, ftran.note_tracked_write, ftran.note_untracked_writes,"
        " ftran.tables_named CASCADE"
    )
    site.sql((migrations.FOLDER / "0013_secrecy.sql").read_text())
    assert site.sql(query) == noted and [row[:2] for row in noted] == [("T", "person"), ("U", "other")]
