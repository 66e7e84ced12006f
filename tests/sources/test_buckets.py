from tests.daemon.running import feed, with_checksum
from tests.fixtures.site import ARCHIVES_OWN
from tests.recovery.backups import dump, restore
from tests.sources.bank import code, csv, not_taken, run


def ids(site):
    return [one for (one,) in site.sql("SELECT id FROM payment ORDER BY arrival")]


def test_a_feed_in_a_bucket_is_taken_at_once_archived_and_recovered(bank, bucket):
    settings = feed(more='error_log_path = "@SHARED_DIR/log"')
    bank.configure("settle_seconds = 600", bucket.location_toml() + settings)
    assert "with no objects yet" in bank.ftran("check").stdout
    assert code(run(bank)) == "NO_FILE"
    backup, long_name = dump(bank), f"{'x' * 300}.csv"
    bucket.put("in/a.csv", f"{csv('A')}B,none".encode())
    bucket.put(f"in/{long_name}", csv("C").encode())
    assert run(bank).counts == (1, 1, 0, 0)
    kept = [key for key in bucket.listing() if not any(own in key for own in ARCHIVES_OWN)]
    assert kept == ["archive/1/a.csv", f"in/{long_name}", "log/a.csv.1.errors.csv"]
    assert not_taken(bank) == {long_name: "BAD_NAME"}
    restore(bank, backup)
    assert code(run(bank)) == "DATABASE_BEHIND"
    assert bank.ftran("recover", "--yes").exit == 0 and ids(bank) == ["A"]


def test_an_object_that_stays_is_taken_once_and_held_if_it_comes_back_longer(bank, bucket):
    bank.configure(rest=bucket.location_toml("FAR", more="read_only = true") + feed(folder="@FAR/in"))
    bucket.put("in/a.csv", csv("A").encode())
    assert run(bank).counts == (1, 0, 0, 0) and code(run(bank)) == "NO_FILE"
    bucket.put("in/a.csv", csv("A", "B").encode())
    assert "GROWN_FILE" in run(bank).stdout
    assert (
        ids(bank) == ["A"] and bucket.listing() == ["in/a.csv"] and bank.shared_files() == ["archive/1/a.csv"]
    )


def test_an_object_for_a_local_archive_is_downloaded_once_and_waits_for_its_checksum(bank, bucket):
    bank.configure(
        "validate_checksum = true\nsettle_seconds = 1", bucket.location_toml("FAR") + feed(folder="@FAR/in")
    )
    content, checksum = with_checksum("a.csv", csv("A").encode()).values()
    bucket.put("in/a.csv", content)
    asked = []

    def sender(request):
        asked.append((request["REQUEST_METHOD"], request["PATH_INFO"].rpartition("/")[2]))
        # Each look that finds no checksum is followed by a pause, and then by a listing.
        if asked.count(("HEAD", "a.csv.checksum")) == 1 and "delimiter" in request["QUERY_STRING"]:
            bucket.put("in/a.csv.checksum", checksum)

    bucket.server.hook = sender
    assert run(bank).counts == (1, 0, 0, 0) and asked.count(("GET", "a.csv")) == 1
    assert bank.shared_files() == ["archive/1/a.csv", "archive/1/a.csv.checksum"] and bucket.listing() == []
