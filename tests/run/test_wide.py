"""A wide record may fail in every field, so its causes must not all be held at once."""

import csv

from tests.fixtures.memory import measured

NAMES = [f"c{number}" for number in range(200)]


def test_a_wide_file_that_fails_in_every_field_keeps_each_cause_in_bounded_memory(site):
    site.sql(f"CREATE TABLE t ({', '.join(f'{name} int' for name in NAMES)})")
    fields = "".join(f'[[fields]]\nname = "{name}"\n' for name in NAMES)
    site.request_type(f'{fields}[[services]]\nkind = "insert"\ntable = "t"')
    pair = ",".join("1" * 200) + "\n" + ",".join("x" * 200) + "\n"
    site.drop("a.csv", ",".join(NAMES) + "\n" + pair * 2000)
    arguments = site.run_arguments("--error-log-path", "@SHARED_DIR/log", "--threads", 2)
    done, peak = measured(site, *arguments)
    assert done.exit == 0, done.stderr
    assert peak < 600
    assert site.sql("SELECT processed, failed FROM ftran.file_request") == [(2000, 2000)]
    with (site.shared / "log/a.csv.1.errors.csv").open() as log:
        logged = [(int(row["record_no"]), row["field"]) for row in csv.DictReader(log)]
    assert logged == [(record, name) for record in range(2, 4001, 2) for name in NAMES]
