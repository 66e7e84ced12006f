"""Files that are held for what they repeat or follow, and corrections that wait behind them."""

from tests.again.desk import CUSTOMER, Desk, hundred
from tests.again.test_order import SEQUENCED
from tests.daemon.running import QUICK, alerts, await_looks, feed, files, running, until


def test_a_hold_stops_its_own_feed_alerts_once_and_ends_with_an_approval(site, alerting):
    desk = Desk(site).adding()
    site.request_type(f"{SEQUENCED}\n{CUSTOMER}", "C")
    feeds = feed() + feed("beside", "beside") + feed("late", "late", code="C") + feed("own", "own", code="C")
    site.configure(rest=QUICK + feeds + alerting)

    def drop_customer(folder, sequence, code):
        site.drop(f"{code}.csv", f"code,city,country\nH,{sequence}\n{code},Oslo,NO\n", folder)

    desk.send([*hundred(1, 20), "X,A,x"], name="first.csv", feed="acme")
    drop_customer("late", 5, "D5")
    site.ftran("run", "--feed", "late")
    site.drop("again.csv", desk.text(hundred(1, 21)))
    drop_customer("late", 4, "D4")
    for folder in ("beside", "own"):
        site.drop("note.txt", "", folder).unlink()
    before = alerts(site)
    with running(site):
        query = "SELECT error_code, file_id FROM ftran.file_request WHERE state = 'HELD'"
        until(lambda: len(site.sql(query)) == 2)
        held = dict(site.sql(query))
        assert desk.correct(1, "X,A,1000").json["error_code"] == "QUEUED"
        site.drop("next.csv", desk.text("N,A,1"))
        drop_customer("late", 6, "D6")
        site.drop("beside.csv", desk.text("B,A,2"), "beside")
        drop_customer("own", 1, "E1")
        until(lambda: {"beside.csv", "E1.csv"} <= files(site).keys())
        await_looks(site)
        assert (desk.total, sorted(desk.cities)) == (212, ["D5", "E1"])
        assert alerts(site)[len(before) :] == ["file_held"] * 2
        status = {one["name"]: one for one in site.ftran("status", "--json").json["feeds"]}
        assert [status[name]["state"] for name in ("acme", "late", "beside")] == ["held", "held", "ok"]
        assert [status[name]["problems"][0]["code"] for name in ("acme", "late")] == ["OVERLAP", "LATE_FILE"]

        assert desk.approve(held["OVERLAP"], "--new").exit == desk.approve(held["LATE_FILE"]).exit == 0
        until(lambda: {"fixed.csv", "next.csv", "D6.csv"} <= files(site).keys())
    assert (desk.total, sorted(desk.cities)) == (1223.5, ["D4", "D5", "D6", "E1"])
