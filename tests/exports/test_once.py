"""Whatever is killed or restored, each row is marked once and arrives once, and the numbers have no gaps."""

import signal
from functools import partial

import pytest

from ftran.errors import Code, FtranError
from ftran.features.exports.marking import MarkCheck
from ftran.intake.locations.hidden import HiddenFile
from tests.daemon.running import QUICK, until
from tests.exports.partner import FEED, Partner, add, ids_in, marks, pay, set_up
from tests.once.forked import Forked
from tests.once.killer import arm
from tests.recovery.backups import dump, restore

EXPORTS, HIDDEN = "ftran.features.exports", "ftran.intake.locations.hidden:HiddenFile"
STEPS = [
    ("before", f"{EXPORTS}.making:keep", 1),  # The rows are marked, and not committed.
    ("before", f"{EXPORTS}.export:write_queued", 1),  # It is committed, and not in the journal.
    ("after", f"{EXPORTS}.exported:frames.unpack", 1),  # A part of the hidden file is written.
    ("after", f"{HIDDEN}.upload", 2),
    ("before", f"{EXPORTS}.sending:write_queued", 1),
    ("before", f"{HIDDEN}.reveal", 1),
    ("after", f"{HIDDEN}.reveal", 1),  # Its checksum is still hidden.
    ("after", f"{HIDDEN}.reveal", 2),
    ("after", "ftran.outbox.deliveries:note_sent", 1),
]


def killed(site, step, *arguments):
    assert Forked(site, *arguments, prepare=partial(arm, *step)).finish().exit == -signal.SIGKILL, step


def assert_once(site, taken):
    files = [ids_in(content) for name, content in taken if name.endswith(".csv")]
    assert [sequence for sequence, _ in files] == list(range(1, len(files) + 1))
    arrived = [(one, (sequence, 1)) for sequence, ids in files for one in ids]
    assert sorted(arrived) == sorted(marks(site).items())


def test_a_kill_at_any_step_on_openssh_loses_and_repeats_nothing(site, sshd, tmp_path):
    (folder := tmp_path / "bank").mkdir()
    set_up(site, sshd.location_toml(folder, "BANK") + pay("@BANK", "checksum = true"))
    partner = Partner(folder)
    for number, step in enumerate(STEPS):
        add(site, f"a{number}", f"b{number}")
        killed(site, step, "export", "pay")
        partner.take()
        assert site.ftran("export", "pay").exit == 0, step
        partner.take()
        assert_once(site, partner.taken)
    assert len(set(partner.take())) == len(partner.taken) == 2 * len(STEPS) and not list(folder.iterdir())


def test_a_daemon_that_is_killed_in_an_export_loses_and_repeats_nothing(site):
    set_up(site, pay(more='cron = "0 6 1 1 *"') + QUICK + "[alerts]\nretry_seconds = 0")
    partner = Partner(site.shared / "out")
    site.ftran("db", "migrate")
    site.sql("INSERT INTO ftran.export_state (export) VALUES ('pay')")
    for number, step in enumerate([STEPS[0], STEPS[1], ("after", f"{HIDDEN}.reveal", 1)]):
        add(site, f"a{number}")
        site.sql("UPDATE ftran.export_state SET scheduled_until = now() - interval '800 days'")
        killed(site, step, "daemon")
        partner.take()
    daemon = Forked(site, "daemon")
    try:
        until(lambda: site.sql("SELECT FROM payment HAVING every(sent_in IS NOT NULL)"))
        until(lambda: site.sql("SELECT FROM ftran.export_file HAVING every(sent_at IS NOT NULL)"))
    finally:
        daemon.kill()
    assert partner.take() == ["P001.csv", "P002.csv"]
    assert_once(site, partner.taken)


def test_in_a_bucket_a_file_is_sent_only_if_it_is_known_to_have_arrived(site, bucket, monkeypatch):
    set_up(site, bucket.location_toml("BANK") + pay("@BANK/in", "checksum = true"))
    taken, reveal = [], HiddenFile.reveal

    def take():
        for key in bucket.listing():
            taken.append((key, bucket.get(key)))
            bucket.delete(key)

    def abort():
        for one in bucket.unfinished_uploads():
            bucket.client.abort_multipart_upload(Bucket=bucket.name, Key=one["Key"], UploadId=one["UploadId"])

    def resumed(name, cut_at, meanwhile, *, is_revealed=False):
        def cut_off(hidden):
            if is_revealed or not hidden.name.endswith(cut_at):
                reveal(hidden)
            if hidden.name.endswith(cut_at):
                raise FtranError(Code.INTERRUPTED, "The link was lost.", "")

        add(site, name)
        with monkeypatch.context() as patch:
            patch.setattr(HiddenFile, "reveal", cut_off)
            assert site.ftran("export", "pay").exit == 1
        meanwhile()
        site.ftran("export", "pay")
        take()
        return site.sql("SELECT state FROM ftran.outbox_delivery ORDER BY delivery_id DESC")[0][0]

    assert resumed("a", ".csv", take) == "sent"
    assert resumed("b", ".csv", abort, is_revealed=True) == "sent"
    assert resumed("c", ".checksum", take, is_revealed=True) == "sent"
    assert resumed("d", ".checksum", abort) == "sent"
    assert resumed("e", ".csv", abort) == "flagged"
    assert site.ftran("outbox", "--send-flagged").exit == 0
    take()
    assert_once(site, taken)
    assert len(dict(taken)) == len(taken) == 10 and not bucket.unfinished_uploads()


def test_a_restore_raises_no_doubt_about_what_a_partner_took_from_a_bucket(site, bucket):
    set_up(site, bucket.location_toml("BANK") + pay("@BANK/in"))
    site.ftran("db", "migrate")
    add(site, "a")
    backup = dump(site)
    assert site.ftran("export", "pay").exit == 0
    bucket.delete("in/P001.csv")
    restore(site, backup)
    assert site.ftran("recover", "--yes").exit == site.ftran("export", "pay").exit == 0
    assert site.sql("SELECT state FROM ftran.outbox_delivery") == [("sent",)] and not bucket.listing()


def test_a_hidden_file_that_goes_is_never_taken_for_sent(site, odd, monkeypatch):
    set_up(site, odd.location_toml("BANK") + pay("@BANK/in"))
    partner, reveal = Partner(odd.root / "in"), HiddenFile.reveal
    add(site, "a")
    odd.has(refuses=("rename",))
    assert site.ftran("export", "pay").exit == 1
    (hidden,) = partner.folder.iterdir()
    hidden.unlink()
    odd.has()
    monkeypatch.setattr(HiddenFile, "reveal", lambda one: (one.discard(), reveal(one)))
    assert site.ftran("export", "pay", "--json").json["files"][0]["state"] == "flagged"
    monkeypatch.setattr(HiddenFile, "reveal", reveal)
    assert site.ftran("outbox", "--send-flagged").exit == 0 and partner.take() == ["P001.csv"]


def test_a_file_is_answered_once_after_a_kill_under_run_and_the_daemon(site):
    set_up(site, FEED + QUICK + "[alerts]\nretry_seconds = 0")
    partner = Partner(site.shared / "out")
    steps = [
        ("before", f"{EXPORTS}.acknowledgements:file_ended", 1),
        ("after", f"{EXPORTS}.making:keep", 1),
        ("after", f"{EXPORTS}.acknowledgements:file_ended", 1),
    ]
    for number, step in enumerate(steps):
        site.drop(f"F{number}.csv", "id,amount\na,1\n")
        killed(site, step, "run", "--feed", "bank")
        if step != steps[-1]:
            site.ftran("run", "--feed", "bank")
    site.drop("F3.csv", "id,amount\nb,1\n")
    daemon = Forked(site, "daemon")
    try:
        until(
            lambda: (
                len(partner.take()) >= 4
                and not site.sql("SELECT FROM ftran.file_request WHERE closed_at IS NULL")
            )
        )
    finally:
        daemon.kill()
    assert partner.take() == [f"F{number}_{number + 1}.ack" for number in range(4)]
    assert site.sql("SELECT count(*) FROM ftran.export_file") == [(4,)]


@pytest.fixture
def partner(site):
    set_up(site, FEED + pay())
    return Partner(site.shared / "out")


def test_a_restored_database_marks_again_what_was_sent_and_sends_only_what_was_not(
    site, partner, monkeypatch
):
    site.drop("A.csv", "id,amount\na,1\n")
    blocker = site.drop("P001.csv", "", "out")
    assert site.run().exit == 0 and site.ftran("export", "pay").exit == 1
    before = dump(site)
    blocker.unlink()
    site.drop("B.csv", "id,amount\nb,1\n")
    assert site.run().exit == 0 and site.ftran("export", "pay").exit == 0
    sent = partner.take()
    site.drop("C.csv", "id,amount\nc,1\n")
    blocker = site.drop("P003.csv", "", "out")
    assert site.run().exit == 0 and site.ftran("export", "pay").exit == 1
    blocker.unlink()
    assert partner.take() == [*sent, "C_3.ack"]

    restore(site, before)
    monkeypatch.delattr(MarkCheck, "require_all_sent")  # A query in the journal can no longer be amended.
    assert "DATABASE_BEHIND" in site.ftran("export", "pay").stderr
    assert site.ftran("outbox", "--deliver").exit == 1 and len(partner.take()) == 5
    assert "pay#2" in site.ftran("recover").stdout and site.ftran("recover", "--yes").exit == 0
    assert site.ftran("outbox", "--deliver").exit == 0 and site.ftran("export", "ack").exit == 0
    assert partner.take() == [*sent, "C_3.ack", "P003.csv"]
    assert_once(site, partner.taken)


def test_marks_that_cannot_be_made_again_hold_the_export_for_a_person(site, partner):
    add(site, "a")
    assert site.ftran("db", "migrate").exit == 0
    before = dump(site)
    add(site, "b")
    assert site.ftran("export", "pay").exit == 0 and partner.take() == ["P001.csv"]
    restore(site, before)
    assert "marked 2 records as sent, and now gives 1" in site.ftran("recover", "--yes").stderr
    assert site.ftran("recover", "--yes", "--give-up", "pay#1").exit == 0
    assert "--next-sequence 2" in site.ftran("export", "pay").stderr and len(partner.take()) == 1
    site.sql("UPDATE payment SET sent_in = 1")
    add(site, "c")
    assert (
        site.ftran("export", "pay", "--next-sequence", 2).exit == 0 and site.ftran("export", "pay").exit == 0
    )
    assert partner.take()[1:] == ["P002.csv"] and ids_in(partner.taken[1][1]) == (2, ["c"])
