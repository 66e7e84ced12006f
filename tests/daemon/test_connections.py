"""A process keeps to its budget of connections, and every feed still gets its turn."""

from ftran.store import locks
from tests.daemon.running import QUICK, feed, files, running, until

IN_USE = (
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'ftran'"
)
TYPE = 'duplicate_file_by = []\nfields = [{name = "id"}]\nservices = [{kind = "insert", table = "item"}]'


def give_feeds(site, codes, records):
    site.sql("CREATE TABLE item (id int)")
    feeds = []
    for number, code in enumerate(codes):
        site.request_type(TYPE, code)
        site.drop(f"{number}.csv", "id\n" + "1\n" * records, f"in{number}")
        feeds.append(feed(f"f{number}", f"in{number}", code=code))
    site.configure(rest=f"{QUICK}max_connections = 6\n{''.join(feeds)}")
    site.ftran("db", "migrate")


def test_many_feeds_with_a_file_each_stay_within_the_budget(site):
    give_feeds(site, [f"T{number}" for number in range(15)], 600)
    seen = []
    with running(site) as daemon:
        until(lambda: seen.append(site.sql(IN_USE)[0][0]) or len(files(site)) == 15)
        assert daemon.stop() == 0
    assert set(files(site).values()) == {"COMPLETE"}
    # Two are the daemon's own, and a backend lingers for a moment after its client has left.
    assert sorted(seen)[len(seen) * 3 // 4] <= 6 + 2


def test_feeds_that_wait_for_a_busy_type_hold_up_no_other(site):
    give_feeds(site, ["BUSY"] * 4 + ["FREE"], 1)
    with locks.exclusive(site.db, "BUSY"), running(site):
        assert until(lambda: files(site)) == {"4.csv": "COMPLETE"}
