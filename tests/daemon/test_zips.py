"""A feed of zips."""

from tests.daemon.running import QUICK, alerts, await_looks, running, until
from tests.zips.test_members import STATE, day, set_up, states


def test_a_zip_waits_for_its_held_or_stopped_member_and_then_goes_on(site, alerting):
    set_up(site, of_payments="max_errors = 0", rest=f"every_seconds = 1\n{QUICK}{alerting}")
    site.drop("a.zip", day())
    site.drop("b.zip", day(customers="C,Cy"))
    site.drop("c.zip", day("A,x", "D,Di"))
    site.drop("d.zip", day("A,10", "E,Ed"))
    assert site.ftran("db", "migrate").exit == 0
    with running(site):
        until(lambda: "HELD" in states(site))
        await_looks(site, name="daily")
        assert (site.sql(STATE), alerts(site)) == ([(2, 3)], ["file_held"])
        assert site.ftran("decline", 6).exit == 0
        until(lambda: states(site).split()[6:9] == ["STOPPED", "COMPLETE", "STOPPED"])
        assert site.ftran("cancel", 9).exit == 0
        until(lambda: site.sql(STATE) == [(5, 13)])
