"""A few random histories. `python -m tests.once.history_campaign` runs many."""

import pytest

from tests.once.histories import Setup
from tests.once.history_campaign import play


@pytest.mark.parametrize(
    ("seed", "setup"),
    [
        (1, Setup("ids", unit_records=2, threads=2, key="account")),
        (2, Setup("adds", unit_records=3, threads=1, upload_only=True)),
        (3, Setup("sets", unit_records=1, threads=4, sequenced=True)),
        (4, Setup("ids", unit_records=1000, threads=1, atomic=True)),
    ],
    ids=["record_id", "upload only", "sets", "atomic"],
)
def test_no_record_is_applied_twice_lost_or_overwritten_by_an_older_one(site, seed, setup):
    assert play(site, seed, 12, setup)["PROCESSED"]
