from decimal import Decimal

from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from tests.life_cycle.layouts import LAYOUTS

TEXTS = st.text("07aé漢 ,|;\"'\\<&>=#", min_size=1, max_size=8).map(str.strip)
AMOUNTS = st.integers(-99999, 99999).map(lambda cents: Decimal(cents).scaleb(-2))
GROUPS = st.lists(st.lists(st.tuples(TEXTS, TEXTS, AMOUNTS), min_size=1, max_size=4), min_size=1, max_size=3)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=1,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@example(groups=[[("007", "NA", Decimal("1.10"))], [("a", '"<,|&', Decimal("-2.50")), ("b", "", Decimal(0))]])
@given(groups=GROUPS)
def test_every_format_gives_the_same_rows_and_rejects_that_are_a_valid_file(site, groups):
    """Negative amounts are the rejects. Without the rule against them, their file must then apply whole."""
    groups = [*groups, [("last", "", Decimal("-0.01"))]]
    expected = [
        (code or None, note or None, amount, f"b{number}", "mon")
        for number, group in enumerate(groups)
        for code, note, amount in group
    ]
    rejects = site.home / "rejects.dat"
    site.sql("CREATE TABLE IF NOT EXISTS entry (id text, note text, amount numeric, batch text, day text)")

    def applied():
        return sorted(
            site.sql("DELETE FROM entry RETURNING *"), key=lambda row: (row[2], repr(row[:2]), row[3])
        )

    expected.sort(key=lambda row: (row[2], repr(row[:2]), row[3]))
    for name, (request_type, write) in LAYOUTS.items():
        site.request_type(request_type)
        site.drop("a.dat", write(groups))
        done = site.run("--allow-duplicate", "--threads", 1)
        assert (done.exit, applied()) == (0, [row for row in expected if row[2] >= 0]), (name, done.output)
        rejects.unlink(missing_ok=True)
        site.ftran("rejects", done.file["file_id"], "-o", rejects)
        site.request_type(request_type.replace(", min = 0", ""))
        site.drop("b.dat", rejects.read_bytes())
        done = site.run("--allow-duplicate", "--threads", 1)
        assert (done.exit, applied()) == (0, [row for row in expected if row[2] < 0]), (name, done.output)
