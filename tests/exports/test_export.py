"""Exports, through the commands and the daemon."""

import json
from datetime import UTC, datetime, timedelta
from shutil import which

from ftran.config.home import Home
from ftran.daemon.export_loop import ExportLoop
from ftran.demo.sender import new_keyring
from tests.exports.partner import FEED, IN, MARK, OUT, Partner, add, ids_in, marks, pay, set_up
from tests.fixtures.pgp import run_gpg

ALERTS = '[alerts]\nemail = ["ops@example.com"]\nretry_seconds = 0\nmax_tries = 2\n'


def test_rows_are_marked_only_with_their_file_and_files_go_in_order(site, smtp, tmp_path):
    set_up(site, pay(more="checksum = true") + smtp.toml() + ALERTS)
    out, partner = site.shared / "out", Partner(site.shared / "out")
    assert site.ftran("export", "pay").stdout == "pay has nothing to send.\n"
    add(site, "a", "b\nc")
    assert "HDR,1\nid,amount\na,1.50\n" in site.ftran("export", "pay", "--preview").stdout
    assert site.ftran("export", "pay", "--preview", "-o", tmp_path / "p.csv").exit == 0
    assert "INVALID_PATH" in site.ftran("export", "pay", "--preview", "-o", site.shared / "p.csv").stderr
    add(site, "much too long")
    for _ in range(2):
        failed = site.ftran("export", "pay")
        assert failed.exit == 1 and "In record 3, id is longer than 8 characters" in failed.stderr
    assert set(marks(site).values()) == {(None, 0)} and not out.exists()
    assert site.ftran("status").exit == 1 and ["CANNOT_EXPORT" in m["Subject"] for m in smtp.messages] == [
        True
    ]

    site.sql("DELETE FROM payment WHERE length(id) > 8")
    site.drop("P001.csv", "the partner's own", "out")
    assert "has a file P001.csv already" in site.ftran("export", "pay").stderr
    add(site, "c")
    done = site.ftran("export", "pay", "--json")
    assert [file["state"] for file in done.json["files"]] == ["flagged", "waiting"] and done.exit == 1
    assert "flagged" in smtp.messages[-1]["Subject"] and partner.take() == ["P001.csv"]
    (status,) = site.ftran("status", "--json").json["exports"]
    assert status["waiting_files"] == 2 and "--send-again" in status["problems"][0]["hint"]
    assert site.ftran("outbox", "--send-flagged").exit == 0 and site.ftran("status").exit == 0
    assert partner.take()[1:] == ["P001.csv", "P001.csv.checksum", "P002.csv", "P002.csv.checksum"]
    assert partner.taken[1][1] == (tmp_path / "p.csv").read_bytes() and not list(out.iterdir())
    assert marks(site) == {"a": (1, 1), "b\nc": (1, 1), "c": (2, 1)}
    second, first = site.ftran("files", "--exports", "--json").lines
    assert (
        partner.taken[2][1].decode() == f"{first['sha256']}  P001.csv\n"
        and "P002.csv" in site.ftran("files").stdout
    )

    assert (
        site.ftran("outbox", "--send-again", second["delivery_id"]).exit == 0
        and partner.take()[5] == "P002.csv"
    )
    assert site.ftran("purge", "--older-than", 0).exit == 0 and not site.sql("SELECT FROM ftran.export_chunk")
    assert site.ftran("export", "pay", "--next-sequence", 2).exit == 1
    assert site.ftran("export", "pay", "--next-sequence", 40).exit == 0
    add(site, "d")
    assert site.ftran("export", "pay").exit == 0 and partner.take()[-2] == "P040.csv"
    assert [file["state"] for file in site.ftran("files", "--exports", "--json").lines] == ["sent"] * 3


def test_mistakes_are_named_and_a_query_that_fails_midway_marks_nothing(site):
    set_up(site, pay())
    add(site, "a")
    assert "export pay" in (checked := site.ftran("check")).stdout and checked.exit == 0
    many = "UPDATE payment SET marks = 9; SELECT n id, 1 / (9000 - n) {} FROM generate_series(1, 9000) n"
    queries = {
        "SELECT nothing FROM payment": 'reports: column "nothing" does not exist',
        f"{MARK}\nCOMMIT": "has COMMIT",
        "UPDATE payment SET marks = 9": "RETURNING",
        "SELECT FROM payment": "gives no columns",
        many.format("amont"): "no column amount",
        many.format("amount"): "by zero",
    }
    for query, words in queries.items():
        site.request_type(OUT, "OUT", pay=query)
        assert words in site.ftran("export", "pay").stderr and marks(site) == {"a": (None, 0)}
    site.request_type('process = false\nfile = { format = "mt940" }', "BANK")
    mistakes = {
        pay().replace('"OUT"', '"BANK"'): "mt940 is read, but not written",
        pay().replace("{sequence:03}", "{file_id}"): "has a part in braces",
        pay().replace("P{seq", "../{seq"): "is no file's name",
        pay().replace(".csv", ".csv.gpg"): "would go as plain text",
        pay(more='after = "bnak"') + FEED: "Did you mean bank?",
        pay("@SHARED_DIR/in") + FEED: "The feed bank would take P001.csv",
    }
    for rest, words in mistakes.items():
        site.configure(rest=rest)
        assert words in site.ftran("export", "pay").stderr
    site.request_type(f"file = {{ encryption = true }}\n{IN}")
    for keys, is_refused in (("", True), ("plain_text = true", False)):
        site.configure(rest=FEED + keys)
        assert ("would answer them in plain text" in site.ftran("check", "--offline").stdout) == is_refused


def test_each_file_that_ends_is_answered_once_and_one_that_cannot_be_stops_no_other(site):
    set_up(site, FEED)
    partner = Partner(site.shared / "out")
    for name, rows in {"A": "a,1\nb,?", "B": "wide,1", "C": "a,1\nb,?", "D": "long,1"}.items():
        site.drop(f"{name}.csv", f"id,amount\n{rows}\n")
    assert "record is longer than 1" in site.run().stderr and partner.take() == ["A_1.ack", "C_2.ack"]
    done = site.ftran("run", "--feed", "bank", "--if-no-file", "ok", "--json")
    assert (done.exit, done.json["status"], done.json["error_code"]) == (1, "COMPLETE", "CANNOT_EXPORT")
    assert "record is longer than 1" in done.stderr and "1 other file too" in done.stderr
    assert partner.taken[0][1] == b"HDR,1,A.csv,COMPLETE\nrecord,result\na,PROCESSED\nb,ERROR\n"
    assert partner.taken[1][1] == b"HDR,2,C.csv,DUPLICATE_FILE\nrecord,result\n"
    assert "B.csv (file 2) was not made" in site.ftran("status").stdout
    assert site.ftran("purge", "--older-than", 0, "--json").json["files_kept"] == 2
    assert site.ftran("export", "ack", "--skip", "--file-id", 4).exit == 0
    layout = site.home / "request_types" / "ACK.toml"
    layout.write_text(layout.read_text().replace("max_length = 1", "max_length = 4"))
    assert site.ftran("run", "--feed", "bank", "--if-no-file", "ok").exit == 0
    assert site.ftran("export", "ack").stdout == "ack has nothing to send.\n"
    assert "HDR,4,B.csv" in site.ftran("export", "ack", "--preview", "--file-id", 2).stdout
    assert partner.take()[2:] == ["B_3.ack"]


def test_an_acknowledgement_quotes_only_what_a_receipt_would(site):
    set_up(site, FEED)
    partner, said = Partner(site.shared / "out"), "r.error_message AS words, r.errors"
    query = f"SELECT {said} FROM ftran.file_request_record AS r WHERE status = 'ERROR' ORDER BY file_id, line"
    layout = 'process = false\nfile = { format = "json" }\nfields = [{ name = "words" }, { name = "errors" }]'
    site.request_type(layout, "ACK", ack=query)
    add(site, "theirs")
    site.drop("A.csv", "id,amount\ntheirs,1\nb,open\n")
    assert site.run().exit == 0 and partner.take()
    stored = [words for words, _ in site.sql(query)]
    assert "theirs" in stored[0] and b"theirs" not in partner.taken[0][1]
    assert [one["words"] for one in json.loads(partner.taken[0][1])] == [
        stored[0].partition("): ")[0] + ")",
        stored[1],
    ]
    site.request_type(IN.replace('"decimal"', '"decimal", sensitive = true'))
    site.drop("B.csv", "id,amount\nc,hush\n")
    assert site.run().exit == 0 and partner.take()
    sent = partner.taken[1][1]
    assert sent.count(b"amount: is not a number") == 2 and b"hush" not in sent and b"open" not in sent
    site.request_type(layout, "ACK", ack=query.replace("_record", "_detail"))
    assert "reads file_request_detail" in site.ftran("check", "--offline").stdout


def test_a_partners_folder_is_never_made_and_the_file_waits_for_it(site, tmp_path):
    set_up(site, f'[locations.BANK]\nurl = "{tmp_path}/bank"\n' + pay("@BANK/in"))
    layout = OUT.replace('"decimal" }', '"decimal", scale = 2 }, { name = "currency", default = "EUR" }')
    query = "SELECT 'a' AS id, amount, 'USD' AS {} FROM unnest(ARRAY[10 / 4.0, 3]) AS amount"
    site.request_type(layout, "OUT", pay=query.format("curency"))
    assert "no column currency" in site.ftran("export", "pay").stderr
    site.request_type(layout, "OUT", pay=query.format("currency"))
    assert "@BANK/in does not exist" in site.ftran("export", "pay").stderr
    assert "@BANK/in does not exist" in site.ftran("check").stdout and not (tmp_path / "bank").exists()
    (tmp_path / "bank" / "in").mkdir(parents=True)
    assert site.ftran("outbox", "--deliver").exit == 0
    assert "a,2.50,USD\na,3.00,USD\n" in (tmp_path / "bank" / "in" / "P001.csv").read_text()


def test_a_cron_time_gives_one_file_however_many_daemons_see_it(site):
    set_up(site, pay(more='cron = "0 6 1 1 *"\nif_empty = "send"'))
    loops = [ExportLoop("pay", Home.load(site.home), "daemon") for _ in range(2)]
    assert loops[0].step() > 0 and not site.sql("SELECT FROM ftran.export_file")
    site.sql("UPDATE ftran.export_state SET scheduled_until = %s", datetime.now(UTC) - timedelta(days=800))
    assert [loop.step() > 0 for loop in loops] == [False, True]
    for loop in loops:
        loop.hang_up()
    assert site.ftran("outbox", "--deliver").exit == 0
    assert (site.shared / "out" / "P001.csv").read_text() == "HDR,1\nid,amount\nTRL,0,0\n"


def test_gpg_on_the_partners_side_decrypts_and_verifies_and_no_plaintext_stays(site, keyring, sender_keyring):
    ours = f"gnupg_home = {json.dumps(str(keyring.folder))}"
    keys = f'encrypt_to = ["{sender_keyring.fingerprint}"]\nsign_with = "{keyring.fingerprint}"'
    set_up(site, "")
    add(site, "hush")
    site.configure(ours, pay(more=f'encrypt_to = ["{"A" * 40}"]'))
    assert "which is not in the keyring" in site.ftran("export", "pay").stderr and marks(site)["hush"] == (
        None,
        0,
    )
    site.configure(ours, pay(more=keys))
    add(site, "hush and too long")
    assert "hush" not in site.ftran("export", "pay").output
    site.sql("DELETE FROM payment WHERE id <> 'hush'")
    assert site.ftran("export", "pay").exit == 0
    sent = (site.shared / "out" / "P001.csv").read_bytes()
    said = run_gpg(
        sender_keyring, "--status-fd=1", "--output", site.home.parent / "plain", "--decrypt", data=sent
    )
    assert b"GOODSIG" in said and keyring.fingerprint.encode() in said
    assert ids_in((site.home.parent / "plain").read_bytes()) == (1, ["hush"])
    stored = site.sql("SELECT chunk FROM ftran.export_chunk UNION ALL SELECT entry FROM ftran.journal_queue")
    lying = [path.read_bytes() for path in site.home.rglob("*") if path.is_file()]
    assert not any(b"hush" in bytes(one) for one in (*lying, *(row[0] for row in stored)))

    site.configure(ours, pay(more=f'sign_with = "{keyring.fingerprint}"').replace(".csv", ".csv.asc"))
    add(site, "open")
    assert site.ftran("export", "pay").exit == 0
    signed = (site.shared / "out" / "P002.csv.asc").read_bytes()
    assert signed.startswith(b"-----BEGIN PGP") and ids_in(run_gpg(sender_keyring, "-d", data=signed)) == (
        2,
        ["open"],
    )


def test_the_portal_shows_exports_to_the_users_of_their_types_and_no_values(site, portal):
    set_up(site, FEED + pay())
    site.drop("<b>A.csv", "id,amount\nh,1\n")
    assert site.run().exit == 0 and site.ftran("export", "pay").exit == 0
    add(site, "hush, and too long")
    assert "hush" in site.ftran("export", "pay").stderr
    portal.add_user("bank", "operator", ["T"])
    pages = {
        name: portal.client(name).get("/exports").text for name in ("operator", "viewer", "bank", "outsider")
    }
    assert [name for name, text in pages.items() if "P001.csv" in text] == ["operator", "viewer"]
    assert [name for name, text in pages.items() if "&lt;b&gt;A_1.ack" in text] == [
        "operator",
        "viewer",
        "bank",
    ]
    assert [name for name, text in pages.items() if "id is longer" in text] == ["operator"]
    api, front = portal.api("operator"), portal.client("operator").get("/").text
    assert "Export pay" in front and [one["state"] for one in api.get("/api/exports").json()] == [
        "failing",
        "ok",
    ]
    assert [one["export"] for one in api.get("/api/exported-files?file_id=1").json()] == ["ack"]
    assert "hush" not in "".join([*pages.values(), front, api.get("/api/exports").text])


def test_a_locked_key_and_a_gpg_that_hangs_stop_the_export(site, tmp_path, monkeypatch):
    set_up(site, "")
    add(site, "a")
    with new_keyring(tmp_path / "gnupg", passphrase="sésame") as ours:
        ours.stop_agent()
        master = f'gnupg_home = "{ours.folder}"\npassphrase_file = "secret"'
        site.configure(
            master, pay(more=f'encrypt_to = ["{ours.fingerprint}"]\nsign_with = "{ours.fingerprint}"')
        )
        (site.home / "secret").write_text("wrong")
        assert "does not unlock the secret key" in site.ftran("export", "pay").stderr
        (site.home / "secret").write_text("sésame")
        hanging = tmp_path / "gpg"
        hanging.write_text(
            f'#!/bin/sh\ncase "$*" in *--encrypt*) exec sleep 60;; esac\nexec {which("gpg")} "$@"'
        )
        hanging.chmod(0o755)
        with monkeypatch.context() as changed:
            changed.setenv("PATH", str(tmp_path), prepend=":")
            changed.setattr("ftran.intake.gpg.STALL_SECONDS", 0.5)
            assert "gpg made no progress" in site.ftran("export", "pay").stderr
        assert marks(site) == {"a": (None, 0)} and site.ftran("export", "pay").exit == 0
