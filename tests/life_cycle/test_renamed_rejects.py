"""Failed records that came again as a new file are not applied a second time unasked."""

import pytest

PAYMENTS = """fields = [
  { name = "ref" }, { name = "account", references = "account.account" }, { name = "amount" },
]
services = [{ kind = "insert", table = "payment" }]"""
NAMES = "ref,account,amount\n"


@pytest.fixture
def paid(site):
    site.sql("CREATE TABLE account (account text PRIMARY KEY); INSERT INTO account VALUES ('A'), ('B')")
    site.sql("CREATE TABLE payment (ref text, account text, amount integer)")
    site.request_type(PAYMENTS)
    return lambda: " ".join(ref for (ref,) in site.sql("SELECT ref FROM payment ORDER BY 1"))


def drop(site, name, rows):
    site.drop(name, NAMES + rows.replace(" ", "\n") + "\n")
    return site.run()


def correct(site, rows, flag="--rejects"):
    (path := site.home / "fixed.csv").write_text(NAMES + rows.replace(" ", "\n") + "\n")
    return site.ftran("correct", 1, path, flag, "--json")


@pytest.mark.parametrize("again", ["q,X,2", "q,A,2 r,X,3 s,B,9"])
def test_a_retry_asks_though_no_rejects_were_written(site, paid, again):
    drop(site, "1.csv", "p,A,1 q,X,2 r,X,3 s,X,4 t,X,5")
    site.sql("INSERT INTO account VALUES ('X')")
    assert drop(site, "again.csv", again).counts[1:] == (0, 0, 0)
    retry = ("mark", 1, "--from", "ERROR", "--to", "RETRY")
    assert "again.csv (file 2)" in site.ftran(*retry, "--record", 2).output
    assert site.ftran(*retry, "--record", 5).exit == 0


@pytest.mark.parametrize(
    ("again", "rows", "flag"),
    [
        ("q,A,2", "q,B,2 r,A,3", "--rejects"),
        ("q,A,2", "p,A,1 q,B,2 r,A,3", "--whole"),
        ("q,A,7 u,A,8 v,A,9", "q,A,7 r,A,3", "--rejects"),
    ],
)
def test_a_correction_is_held(site, paid, again, rows, flag):
    drop(site, "1.csv", "p,A,1 q,X,2 r,X,3")
    drop(site, "again.csv", again)
    assert correct(site, rows, flag).file["error_code"] == "OVERLAP"
    assert site.ftran("approve", 3, "--new").exit == 0
    assert paid().removesuffix(" u v") == "p q r"


def test_other_payments_hold_nothing_and_alike_ones_can_be_approved(site, paid):
    drop(site, "1.csv", "p,A,1 q,X,2 r,X,3")
    drop(site, "2.csv", "u,A,2 r,A,3")
    assert correct(site, "q,A,2 r,B,3").file["error_code"] == "OVERLAP"
    assert site.ftran("approve", 3, "--all").exit == 0 and paid() == "p q r r u"
