"""A sender who stalls for longer than ftran waits, and then goes on."""

import gzip
import signal
import threading
from functools import partial

import pytest

from tests.daemon.running import QUICK, alerts, feed, files, running, until
from tests.locations.site import files_under
from tests.once.forked import Forked
from tests.once.killer import arm
from tests.run.payments import GOOD, UNSEQUENCED, paid
from tests.sources.bank import PLAIN, a_day_passes, code, csv, far_feed, lines, not_taken, run

PLACES = {
    "archive on its server": ('archive_path = "@FAR/archive"\narchive_error_path = "@FAR/error"', ""),
    "archive elsewhere": ("", ""),
    "read only": ("", "read_only = true"),
    "no archive": ("archive = false", ""),
}


def takes_only_the_rest(bank, done):
    assert (done.exit, code(done), paid(bank)) == (3, "GROWN_FILE", ["a", "b"])
    assert bank.ftran("approve", done.json["files"][-1]["file_id"]).exit == 0
    assert paid(bank) == ["a", "b", "c"]


@pytest.mark.parametrize("place", PLACES)
def test_what_a_sender_writes_after_its_file_was_taken_is_kept_and_applied_only_when_asked(bank, odd, place):
    far_feed(bank, odd, *PLACES[place])
    with odd.drop("a.csv", csv("a", "b")).open("a") as sender:
        assert (run(bank).exit, code(run(bank))) == (0, "NO_FILE")
        sender.write(lines("c"))
    done = run(bank)
    assert "No record was cut" in done.output
    takes_only_the_rest(bank, done)
    assert code(run(bank)) == "NO_FILE"
    if place != "no archive":
        archive = odd.root if place == "archive on its server" else bank.shared
        kept = [(archive / f"archive/{number}/a.csv").read_text() for number in (1, 2)]
        assert kept == [csv("a", "b"), csv("a", "b", "c")]


@pytest.mark.parametrize(
    ("rest", "words"), [("50\nc,1\n", "Record 2 was cut"), ("\nc,1\n", "No record was cut")]
)
def test_a_record_that_was_cut_is_named(bank, odd, rest, words):
    odd.has(size="none", tells_time=False)
    far_feed(bank, odd)
    with odd.drop("a.csv", csv("a") + "b,1").open("a") as sender:
        run(bank)
        sender.write(rest)
    assert words in run(bank).output


@pytest.mark.parametrize(
    ("part", "counts", "amounts"),
    [("b,1", (1, 1, 1, 0), "1.50 1.00 1.50"), ("b", (2, 0, 1, 0), "1.50 1.50 1.50")],
)
def test_a_record_that_was_cut_is_never_applied_twice(bank, part, counts, amounts):
    bank.configure("archive = false", feed())
    bank.drop("a.csv", csv("a") + part)
    run(bank)
    bank.drop("a.csv", csv("a", "b", "c"))
    assert code(run(bank)) == "GROWN_FILE"
    assert bank.ftran("approve", 2, "--json").counts == counts
    assert [
        str(amount) for (amount,) in bank.sql("SELECT amount FROM payment ORDER BY id")
    ] == amounts.split()


def test_a_file_that_grows_again_and_again_has_each_record_applied_once_under_the_usual_checks(bank):
    bank.request_type(PLAIN.replace("duplicate_file_by = []", ""))
    bank.configure("archive = false", feed())
    ids = ["same"] * 12
    bank.drop("a.csv", csv(*ids))
    run(bank)
    for decision in ("approve", "decline", "approve", "approve"):
        ids += ["same", len(ids)]
        bank.drop("a.csv", csv(*ids))
        assert bank.ftran("plan", "--feed", "acme", "--json").json["error_code"] == "GROWN_FILE"
        held = run(bank).file
        assert (held["error_code"], bank.ftran("approve", held["file_id"], "--all").exit) == ("GROWN_FILE", 1)
        bank.ftran(decision, held["file_id"])
    assert sorted(paid(bank)) == sorted(map(str, ids))


def test_a_rest_that_came_meanwhile_in_another_file_is_held_again(bank):
    bank.request_type(PLAIN.replace("[]", '["content"]'))
    bank.configure("archive = false", feed())
    bank.drop("a.csv", csv("a", "b"))
    bank.drop("b.csv", csv(*range(10)))
    run(bank)
    bank.drop("a.csv", csv("a", "b", *range(10), "c"))
    assert code(run(bank)) == "GROWN_FILE"
    assert code(bank.ftran("approve", 3, "--json")) == "OVERLAP"
    assert bank.ftran("approve", 3, "--new", "--json").counts == (1, 0, 12, 0)


def test_a_marker_that_stays_in_the_folder_is_no_proof_of_the_end(bank):
    bank.configure("archive = false\nready_suffix = '.done'", feed())
    bank.drop("a.csv.done", "")
    bank.drop("a.csv", csv("a", "b"))
    run(bank)
    bank.drop("a.csv", csv("a", "b", "c"))
    takes_only_the_rest(bank, run(bank))


@pytest.mark.parametrize("nth", [1, 2, 3])
def test_a_kill_while_a_grown_file_is_brought_back_loses_and_repeats_nothing(bank, nth):
    bank.configure(rest=feed())
    bank.drop("a.csv", csv("a", "b"))
    run(bank)
    (bank.shared / "archive/1/a.csv").write_text(csv("a", "b", "c"))
    killing = partial(arm, "after", "ftran.intake.locations.storage:LocalStorage.rename", nth)
    assert Forked(bank, "run", "--feed", "acme", prepare=killing).finish().exit == -signal.SIGKILL
    takes_only_the_rest(bank, run(bank))
    assert files_under(bank.shared / "archive/1") == {"a.csv": csv("a", "b").encode()}


def test_a_file_that_grows_between_a_kill_and_the_restart_is_seen_to(bank):
    bank.configure(rest=feed())
    bank.drop("a.csv", csv("a", "b"))
    killing = partial(arm, "after", "ftran.intake.archive:move", 1)
    assert Forked(bank, "run", "--feed", "acme", prepare=killing).finish().exit == -signal.SIGKILL
    (bank.shared / "archive/1/a.csv").write_text(csv("a", "b", "c"))
    takes_only_the_rest(bank, run(bank))


def test_a_duplicate_in_between_does_not_hide_that_a_file_has_grown(bank):
    bank.request_type(PLAIN.replace("[]", '["content"]'))
    bank.configure("archive = false", feed())
    bank.drop("a.csv", csv("a", "b"))
    assert [run(bank).exit, code(run(bank, "--file-name", "a.csv"))] == [0, "DUPLICATE_FILE"]
    bank.drop("a.csv", csv("a", "b", "c"))
    takes_only_the_rest(bank, run(bank))


def test_a_file_that_was_refused_for_lack_of_its_footer_is_taken_once_that_has_come(bank, odd):
    bank.request_type(UNSEQUENCED)
    far_feed(bank, odd)
    with odd.drop("a.csv", GOOD[:-12]).open("a") as sender:
        assert code(run(bank)) == "NO_FOOTER"
        sender.write(GOOD[-12:])
    assert (run(bank).exit, paid(bank), files_under(odd.root)) == (0, ["a", "b"], {})


@pytest.mark.parametrize("refuses", [(), ("rename",)])
def test_an_original_is_removed_after_a_day_and_one_with_proof_of_its_end_at_once(bank, odd, refuses):
    odd.has(refuses=refuses)
    far_feed(bank, odd)
    odd.drop("a.csv", csv("a"))
    odd.drop("b.csv.gz", gzip.compress(csv("b").encode()))
    assert (run(bank).exit, code(run(bank))) == (0, "NO_FILE")
    assert [*files_under(odd.root).values()] == [csv("a").encode()]
    a_day_passes(bank)
    assert (code(run(bank)), files_under(odd.root), bank.sql("TABLE ftran.watched_file")) == (
        "NO_FILE",
        {},
        [],
    )


def test_an_original_that_was_rewritten_is_never_removed_and_raises_an_alert(bank, odd, alerting):
    far_feed(bank, odd, rest=alerting)
    with odd.drop("a.csv", csv("a")).open("r+") as sender:
        run(bank)
        sender.write(csv("b"))
    a_day_passes(bank)
    assert (code(run(bank)), alerts(bank)) == ("NO_FILE", ["file_changed"])
    assert [*files_under(odd.root).values()] == [csv("b").encode()]


def test_a_run_waits_while_a_local_file_is_open_for_writing(bank):
    with bank.drop("a.csv", csv("a")).open("a") as sender:
        for seconds in (0, 0.01):
            bank.configure(f"settle_seconds = {seconds}")
            assert (bank.run().exit, paid(bank)) == (75, [])
        bank.configure("settle_seconds = 0.2")
        threading.Timer(0.6, lambda: (sender.write(lines("b")), sender.close())).start()
        assert bank.run().counts == (2, 0, 0, 0)


def test_the_daemon_waits_for_a_writer_and_tells_of_a_file_that_grew(bank, alerting):
    bank.configure(rest=QUICK + alerting + feed())
    with bank.drop("a.csv", csv("a")).open("a") as sender, running(bank):
        until(lambda: not_taken(bank) == {"a.csv": "BEING_WRITTEN"})
        sender.write(lines("b"))
        sender.close()
        until(lambda: files(bank))
        with (bank.shared / "archive/1/a.csv").open("a") as again:
            again.write(lines("c"))
        until(lambda: alerts(bank))
        assert (alerts(bank), paid(bank)) == (["file_held"], ["a", "b"])
        assert bank.ftran("status", "--json").json["feeds"][0]["state"] == "held"


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_the_hold_of_a_rest_that_would_overwrite_newer_values_says_so(bank, is_overtaken):
    bank.sql("ALTER TABLE payment ADD PRIMARY KEY (id)")
    bank.request_type(PLAIN.replace("insert", "upsert"))
    bank.configure("", feed())
    bank.drop("a.csv", csv("a"))
    if is_overtaken:
        bank.drop("b.csv", "id,amount\nb,9\n")
    run(bank)
    with (bank.shared / "archive/1/a.csv").open("a") as sender:
        sender.write(lines("b"))
    done = run(bank)
    assert (code(done), "b.csv (file 2) was applied meanwhile" in done.output) == ("GROWN_FILE", is_overtaken)
