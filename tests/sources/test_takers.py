"""Each file has one taker, and one that has none is shown."""

import io
import itertools
import re
import shutil
import zipfile

import psycopg
from hypothesis import given, settings
from hypothesis import strategies as st

from ftran.errors import Code
from ftran.intake.pickup import Wanted, require_sole_taker
from tests.daemon.running import alerts, feed
from tests.fixtures.postgres import ROLE, url_for
from tests.fixtures.site import Site
from tests.locations.site import Site as Folders
from tests.locations.site import fails
from tests.run.payments import paid
from tests.sources.bank import PLAIN, code, csv, far_feed, not_taken, run

STEMS = ["".join(letters) for length in range(1, 7) for letters in itertools.product("ab", repeat=length)]
PATTERNS = st.text("ab%", max_size=3).flatmap(lambda stem: st.sampled_from([stem, f"{stem or '%'}.csv"]))


@settings(derandomize=True, deadline=None)
@given(PATTERNS, PATTERNS)
def test_two_patterns_conflict_just_when_a_name_matches_both(one, other):
    first, second = (Wanted(pattern, (".csv",), False, "") for pattern in (one, other))
    shared = any(first.fits(f"{stem}.csv") and second.fits(f"{stem}.csv") for stem in STEMS)
    assert bool(first.shared_name(second)) == shared


def test_two_feeds_that_could_take_one_file_take_nothing_under_any_name_of_the_folder(bank, odd):
    bank.request_type(PLAIN, "U")
    twin = odd.location_toml("TWIN").replace(f'{odd.port}/"', f'{odd.port}/in/"')
    other = feed("other", "@TWIN", 'file_name = "%EU"', "U")
    far_feed(bank, odd, rest=twin + other, more='file_name = "PAY%"')
    odd.drop("PAY_EU.csv", csv("a"))
    for done in (run(bank), bank.ftran("run", "--feed", "other"), bank.ftran("check")):
        assert (done.exit, "PAYXEU.csv" in done.output) == (1, True)
    assert (paid(bank), odd.habits.opened) == ([], [])


def test_feeds_of_other_extensions_share_a_folder_and_leave_a_zip_that_suits_both(bank):
    bank.request_type(PLAIN.replace("[[fields]]", '[file]\nformat = "psv"\n[[fields]]', 1), "U")
    bank.configure(rest=feed() + feed("other", code="U"))
    bank.drop("a.csv", csv("a"))
    bank.drop("b.psv", csv("b").replace(",", "|"))
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("c.csv", csv("c"))
    bank.drop("c.zip", packed.getvalue())
    assert (run(bank).exit, not_taken(bank)) == (0, {"c.zip": "TWO_FEEDS"})
    assert (bank.ftran("run", "--feed", "other").exit, paid(bank)) == (0, ["a", "b"])


def test_a_copied_home_takes_nothing_until_it_is_said_to_have_replaced_its_original(
    bank, odd, cluster_url, database_name, tmp_path
):
    far_feed(bank, odd, location="read_only = true")
    odd.drop("a.csv", csv("a"))
    assert run(bank).exit == 0
    with psycopg.connect(cluster_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {database_name}_copy OWNER {ROLE}")
    copy = Site(
        shutil.copytree(bank.home, tmp_path / "copy"), url_for(cluster_url, f"{database_name}_copy", ROLE)
    )
    with copy.db:
        copy.sql("CREATE TABLE payment (id text, amount numeric, arrival serial)")
        far_feed(copy, odd, location="read_only = true")
        refused = run(copy)
        assert (code(refused), paid(copy), len(odd.habits.opened)) == ("OTHER_TAKER", [], 1)
        assert "OTHER_TAKER" in copy.ftran("check").stdout
        assert "OTHER_TAKER" in copy.ftran("plan", "--feed", "acme").output
        claim = copy.shared / re.search(r"@SHARED_DIR/(archive/\S+)", refused.stderr)[1]
        assert str(bank.home) in claim.read_text()
        claim.unlink()
        assert run(copy).exit == 0


def test_a_home_with_its_embedded_database_may_be_moved_but_not_copied(odd, tmp_path):
    def take(path):
        with Folders(path, odd.location_toml()) as home:
            folder, archive = (home.locations.folder(f"@FAR/{name}") for name in ("in", "archive"))
            require_sole_taker(None, folder, home.locations.place("@FAR/in"), "T", archive, claim=True)

    take(tmp_path / "home")
    take(moved := (tmp_path / "home").rename(tmp_path / "moved"))
    with fails(Code.OTHER_TAKER):
        take(shutil.copytree(moved, tmp_path / "copy"))


def test_what_is_not_taken_is_shown_with_its_reason_and_raises_one_alert_once_it_stays(bank, alerting):
    more = 'file_name = "LB%"\nignore = ["README%"]'
    bank.configure("ready_suffix = '.done'", alerting + feed(more=more, schedule=""))
    reasons = {
        "LB_1.csv": "NO_MARKER",
        "LB_2.csv.checksum": "ORPHAN",
        "LB_3.csv.done": "ORPHAN",
        "LB_4.csv.gpg": "ENCRYPTED",
        "LB_5.csv.part": "UNFINISHED",
        "LB_6.txt": "WRONG_EXTENSION",
        "LB_20270103.pgp": "WRONG_EXTENSION",
        "lb_7.csv": "OTHER_NAME",
    }
    for name in (*reasons, "LB_1.csv.checksum", "README.txt", ".hidden", "LB_8.csv", "LB_8.csv.done"):
        bank.drop(name, csv("a"))
    (bank.shared / "in/LB_9.csv").symlink_to("README.txt")
    assert "LB_1.csv waits for the sender's marker" in run(bank).stderr
    status = bank.ftran("status", "--json")
    assert (not_taken(bank), alerts(bank)) == (reasons | {"LB_9.csv": "NOT_A_FILE"}, [])
    assert (status.exit, status.json["feeds"][0]["waiting_files"]) == (0, 1)

    bank.sql("UPDATE ftran.untaken_file SET since = since - interval '1 hour'")
    run(bank), run(bank)
    status = bank.ftran("status")
    assert (status.exit, "has no .csv before .pgp" in status.stdout, alerts(bank)) == (
        1,
        True,
        ["file_not_taken"],
    )

    shutil.rmtree(bank.shared / "in")
    (bank.shared / "in").mkdir()
    run(bank)
    assert (not_taken(bank), bank.ftran("status").exit) == ({}, 0)
