"""A record may be 16 MB long, so the work in flight must be bounded by its bytes."""

import pytest

from tests.fixtures.memory import measured

TOML = '[[fields]]\nname = "id"\n[[fields]]\nname = "note"\n[[services]]\nkind = "insert"\ntable = "t"'


@pytest.mark.parametrize(("megabytes", "records", "most"), [(4, 24, 550), (16, 6, 800)])
def test_long_records_are_applied_in_bounded_memory_whatever_the_threads(site, megabytes, records, most):
    site.sql("CREATE TABLE t (id int PRIMARY KEY, note text)")
    site.request_type(TOML)
    note = "x" * (megabytes * 2**20 - 10)
    site.drop("a.csv", "id,note\n" + "".join(f"{number},{note}\n" for number in range(records)))
    done, peak = measured(site, *site.run_arguments("--threads", 8))
    assert done.exit == 0, done.stderr
    assert peak < most
    assert site.sql("SELECT id, octet_length(note) FROM t ORDER BY id") == [
        (number, len(note)) for number in range(records)
    ]
