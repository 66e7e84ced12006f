import json
import shutil
import signal
from functools import partial

import psycopg
import pytest

from ftran.errors import Code, FtranError
from ftran.intake.locations.storage import LocalStorage
from ftran.store import locks, migrations
from tests.again.desk import Desk, hundred
from tests.fixtures.postgres import ROLE
from tests.once.forked import Forked
from tests.once.killer import arm
from tests.portal.test_ingest import send, statuses
from tests.recovery.backups import dump, post, restore

SECRET = "Zq7secret"


def recover(site, *flags):
    return site.ftran("recover", *flags)


def recovered(site):
    done = recover(site, "--yes")
    assert done.exit == 0, done.output


def outcomes(site, *flags):
    return {
        one["id"]: (one["outcome"], bool(one["obstacle"])) for one in recover(site, "--json", *flags).lines
    }


def refs(site):
    return " ".join(ref for (ref,) in site.sql("SELECT ref FROM posting ORDER BY no"))


def upload(desk, rows):
    path = desk.site.home.parent / "up.csv"
    path.write_text(desk.text(rows))
    return desk.site.ftran("upload", path, "--request-type", "T")


def test_a_database_that_is_behind_changes_nothing_until_it_is_recovered(postings, site):
    postings.send("a,A,1 b,X,2")
    before = dump(site)
    postings.correct(1, "a,A,1 b,B,2", "--whole")
    postings.send("c,A,4", name="A_LATER.csv")
    restore(site, before)
    refused = [
        postings.send("d,A,8"),
        upload(postings, "e,A,16"),
        postings.mark(1, "ERROR", "RETRY"),
        postings.process(),
        site.ftran("cancel", 3),
        site.ftran("release", 1),
        site.ftran("purge", "--older-than", 0),
        site.ftran("plan", "--request-type", "T", "--file-path", "@SHARED_DIR/in"),
        site.ftran("check"),
    ]
    assert [(done.exit, "DATABASE_BEHIND" in done.output) for done in refused] == [(1, True)] * len(refused)
    with pytest.raises(FtranError) as caught:
        post(site, [{"ref": "f", "account": "A", "amount": "32"}])
    assert caught.value.code is Code.DATABASE_BEHIND
    assert "A_LATER.csv" in recover(site).stdout
    assert refs(site) == "a"
    recovered(site)
    assert site.run().file["file_id"] == 4
    assert refs(site) == "a b c d"


def test_the_archive_shows_no_value_and_still_gives_back_what_was_handed_in_with_the_home_lost(
    postings, site, keyring
):
    site.configure(f"encryption = true\ngnupg_home = '{keyring.folder}'")
    assert site.ftran("db", "migrate").exit == 0
    before = dump(site)
    site.drop(
        "F.csv.gpg", keyring.encrypt(postings.text(f"{SECRET}1,A,1 b,{SECRET},2 c,A,{SECRET}").encode())
    )
    site.run()
    postings.correct(1, f"b,A,2 {SECRET}2,A,3", "--rejects")
    upload(postings, f"{SECRET}3,A,4")
    record = {"ref": f"{SECRET}4", "account": "A", "amount": "5"}
    places, expected = post(site, [record], ["key"]), refs(site)
    assert len(expected.split()) == 5
    assert not [
        path for path in site.shared.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()
    ]
    beside = json.loads((site.shared / "archive/1/.ftran-manifest.json").read_text())
    assert [(one["status"], one["records"]) for one in beside["not_applied"]] == [
        ("IGNORE", "{[2,3)}"),
        ("IGNORE", "{[3,4)}"),
    ]
    shutil.rmtree(site.home / "var")
    restore(site, before)
    recovered(site)
    assert post(site, [record], ["key"]) == places
    assert refs(site) == expected


def test_a_file_that_is_lost_is_listed_and_stops_the_replay_until_it_is_given_up(postings, site):
    postings.send("a,A,1")
    before = dump(site)
    postings.send("b,A,2", name="LOST.csv")
    postings.send("c,A,3")
    restore(site, before)
    lost = (site.shared / "archive/2/LOST.csv").rename(site.home / "LOST.csv")
    assert outcomes(site) == {"2": ("missing", True), "3": ("missing", False)}
    done = recover(site, "--yes")
    assert (done.exit, "--give-up 2" in done.stderr, refs(site)) == (1, True, "a")
    assert "UNKNOWN_FILE" in recover(site, "--give-up", 9).stderr
    assert outcomes(site, "--give-up", 2) == {"2": ("given up", False), "3": ("missing", False)}
    recovered(site)
    assert postings.send("b,A,2").file["file_id"] == 4
    # It stays given up, or the copy that was sent instead would be its second.
    lost.rename(site.shared / "archive/2/LOST.csv")
    restore(site, before)
    recovered(site)
    assert refs(site) == "a c b"


def test_a_record_that_took_effect_and_fails_now_stops_the_replay_until_its_cause_is_gone(postings, site):
    postings.send("a,A,1 b,NEW,2")
    before = dump(site)
    site.sql("INSERT INTO account VALUES ('NEW')")
    postings.retry(1)
    postings.send("c,A,3 d,NEW,4 e,A,5")
    restore(site, before)
    done = recover(site, "--yes")
    assert (done.exit, "fails now" in done.stderr, refs(site)) == (1, True, "a")
    site.sql("INSERT INTO account VALUES ('NEW')")
    recovered(site)
    assert refs(site) == "a b c d e"


def test_a_record_that_failed_is_not_applied_though_it_would_pass_now(postings, site):
    assert site.ftran("db", "migrate").exit == 0
    before = dump(site)
    postings.send("a,A,1 b,NEW,2 c,A,x")
    restore(site, before)
    site.sql("INSERT INTO account VALUES ('NEW')")
    recovered(site)
    assert (refs(site), site.statuses()) == ("a", ["PROCESSED", "ERROR", "ERROR"])
    assert "'x'" in postings.causes(1)[3][1]


def test_a_replay_uses_the_request_type_as_it_was_and_remembers_ids(site):
    desk = Desk(site).adding('record_id = ["ref"]')
    before = dump(site)  # Without ftran's schema, so the home must say whose archive it is.
    desk.send("a,A,1")
    restore(site, before)
    was = (site.home / "request_types/T.toml").read_text()
    site.request_type(was.replace('type = "decimal"', 'type = "decimal", min = 5'))
    recovered(site)
    site.request_type(was)
    assert desk.send("a,A,1 b,A,2").counts == (1, 0, 1, 0)


def test_a_manifest_that_was_tampered_with_is_never_replayed(postings, site):
    postings.send("a,A,1")
    before = dump(site)
    postings.send("b,A,2")
    postings.send("c,A,3")
    restore(site, before)
    (folder,) = (site.shared / "archive/.ftran-journal").iterdir()
    shutil.copy(folder / "1", folder / "2")
    (damaged,) = [key for key, (_, has_obstacle) in outcomes(site).items() if has_obstacle]
    assert recover(site, "--yes").exit == 1
    assert recover(site, "--yes", "--give-up", damaged).exit == 0
    assert (refs(site), postings.send("d,A,4").exit) == ("a c", 0)


def test_a_new_database_in_place_of_a_lost_one_is_behind_and_can_give_up_all(
    postings, site, cluster_url, database_name
):
    before = dump(site)
    postings.send("a,A,1")
    with psycopg.connect(cluster_url, autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {database_name} WITH (FORCE)")
        admin.execute(f"CREATE DATABASE {database_name} OWNER {ROLE}")
    site.db = psycopg.connect(site.url, autocommit=True)
    restore(site, before)
    assert postings.send("b,A,2").json["error_code"] == "DATABASE_BEHIND"
    assert recover(site, "--give-up", "all").exit == 0
    assert (site.run().file["file_id"], refs(site)) == (2, "b")


def test_an_archive_that_is_not_mounted_after_a_restore_is_not_taken_for_an_empty_one(postings, site):
    postings.send("a,A,1")
    restore(site, dump(site))
    shutil.rmtree(site.shared / "archive")
    assert postings.send("b,A,2").json["error_code"] == "DATABASE_BEHIND"
    assert recover(site, "--yes").exit == 1
    assert recover(site, "--give-up", *outcomes(site)).exit == 0
    assert (site.run().exit, refs(site)) == (0, "a b")


def test_the_rest_of_a_file_that_grew_is_replayed_without_its_beginning(postings, site):
    assert site.ftran("db", "migrate").exit == 0
    before = dump(site)
    postings.send("a,A,1", name="F.csv")
    with (site.shared / "archive/1/F.csv").open("a") as sender:
        sender.write("b,A,2\n")
    site.sql("UPDATE ftran.watched_file SET look_at = now()")
    assert site.run().json["error_code"] == "GROWN_FILE"
    postings.approve(2)
    restore(site, before)
    recovered(site)
    assert (site.run().json["error_code"], refs(site)) == ("NO_FILE", "a b")


def test_a_post_that_was_answered_before_its_turn_is_in_the_archive_by_then(postings, site, portal):
    site.configure(rest="[portal]\ningest_wait_seconds = 0.05")
    api = portal.api("uploader")
    with locks.exclusive(site.db, "T"):
        assert statuses(send(api, [{"ref": "a", "account": "A", "amount": "1"}], ["key"])) == ["RETRY"]
        (entry,) = site.shared.glob("archive/.ftran-journal/*/1")
        assert json.loads(entry.read_text().splitlines()[0])["waiting"] == "{[1,2)}"


def test_without_an_archive_the_home_keeps_the_manifests(postings, site):
    site.configure("archive = false")
    postings.send("a,A,1", name="1.csv")
    before = dump(site)
    postings.send("b,A,2", name="2.csv")
    upload(postings, "c,A,3")
    restore(site, before)
    assert site.run().json["error_code"] == "DATABASE_BEHIND"
    recovered(site)
    assert (site.run().json["error_code"], refs(site)) == ("NO_FILE", "a b c")
    assert sorted(path.name for path in site.shared.rglob("*") if path.is_file()) == ["1.csv", "2.csv"]


def test_an_archive_that_is_out_of_reach_gets_its_manifests_later_and_is_waited_for_after_a_restore(
    postings, site, sshd, tmp_path
):
    def reach(*, logs_in):
        location = sshd.location_toml(tmp_path / "far", name="FAR")
        missing_key = location.replace(str(sshd.key_file), str(tmp_path / "lost"))
        site.configure('archive_path = "@FAR/archive"', location if logs_in else missing_key)

    (tmp_path / "far").mkdir()
    reach(logs_in=True)
    postings.send("a,A,1")
    before = dump(site)
    reach(logs_in=False)
    assert upload(postings, "b,A,2").exit == 0
    reach(logs_in=True)
    postings.send("c,A,3")
    restore(site, before)
    reach(logs_in=False)
    assert "may have been restored" in upload(postings, "d,A,4").output
    reach(logs_in=True)
    recovered(site)
    assert refs(site) == "a b c"


def test_records_are_posted_under_their_first_keys_though_the_run_was_killed_midway(site, endpoint):
    desk = Desk(site).adding(
        "key = []",
        body=f'fields = [{{ name = "ref" }}]\nservices = [{{ kind = "http", url = "{endpoint.url}" }}]',
    )
    assert site.ftran("db", "migrate").exit == 0
    before = dump(site)
    site.drop("F.csv", desk.text(hundred(1, 3)))
    kill = partial(arm, "before", "ftran.store.files:count", 1)
    assert Forked(site, *site.run_arguments(), prepare=kill).finish().exit == -signal.SIGKILL
    keys = set(endpoint.taken)
    restore(site, before)
    recovered(site)
    assert site.run().file["status"] == "COMPLETE"
    assert (len(keys), set(endpoint.taken)) == (3, keys)


def test_an_event_after_a_restore_has_an_id_that_none_had(customers, site):
    def ids():
        return {one["id"] for one in site.ftran("history", "thing", "c", "--json").json["ThingEntityHistory"]}

    customers.track("customer", "code")
    before = dump(site)
    site.sql("INSERT INTO customer VALUES ('c', 'Oslo')")
    first = ids()
    restore(site, before)
    site.sql("INSERT INTO customer VALUES ('c', 'Bergen')")
    assert len(first | ids()) == 2
    assert ids() == ids()


@pytest.mark.no_schema
def test_a_dump_of_the_last_release_recovers_what_came_after_the_upgrade(postings, site, monkeypatch):
    released = {version: name for version, name in migrations._shipped().items() if version <= 9}
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "_shipped", lambda: released)
        migrations.migrate(site.db)
    site.sql("""
        INSERT INTO ftran.request_type_version VALUES ('v', 'OLD', '', '{}');
        INSERT INTO ftran.file_request (request_type, file_name, plain_name, status, version,
                                        services_version, actor, encrypted, confidential, ended_at, closed_at)
        VALUES ('OLD', 'old.csv', 'old.csv', 'COMPLETE', 'v', 'v', 'ann', false, false, now(), now())""")
    before = dump(site)
    assert site.ftran("db", "migrate").exit == 0
    assert postings.send("a,A,1").file["file_id"] == 2
    restore(site, before)
    assert site.ftran("db", "migrate").exit == 0
    recovered(site)
    assert refs(site) == "a"
    # With the home's key lost too, it still knows that it is behind.
    restore(site, before)
    shutil.rmtree(site.home / "var")
    assert site.ftran("db", "migrate").exit == 0
    assert postings.send("b,A,2").json["error_code"] == "DATABASE_BEHIND"


def test_a_run_neither_lists_nor_reads_the_journal(postings, site, monkeypatch):
    postings.send("a,A,1")
    looked = []
    for name in ("list", "read"):
        real = getattr(LocalStorage, name)
        monkeypatch.setattr(
            LocalStorage, name, lambda own, path, real=real: looked.append(path) or real(own, path)
        )
    assert postings.send("b,A,2").exit == 0
    assert looked
    assert not [path for path in looked if ".ftran-journal" in str(path)]


def test_a_replay_stops_before_a_record_whose_lookup_has_lost_its_row(site):
    site.sql("CREATE TABLE payer (name text, code text); CREATE TABLE receipt (name text, code text)")
    lookup = 'lookup = { table = "payer", match = { name = "name" }, take = "code" }'
    fields = f'fields = [{{ name = "name" }}, {{ name = "code", {lookup} }}]'
    site.request_type(f'{fields}\nservices = [{{ kind = "insert", table = "receipt" }}]')
    site.ftran("db", "migrate")
    before = dump(site)
    site.sql("INSERT INTO payer VALUES ('Ames', 'A')")
    site.drop("a.csv", "name\nNobody\nAmes\n")
    site.run()
    restore(site, before)
    stopped = recover(site, "--yes")
    assert stopped.exit == 1 and "Record 2 found a row for code, and finds none now" in stopped.output
    assert not site.sql("TABLE receipt")
    site.sql("INSERT INTO payer VALUES ('Ames', 'A')")
    recovered(site)
    assert site.sql("SELECT * FROM receipt ORDER BY 1") == [("Ames", "A"), ("Nobody", None)]
