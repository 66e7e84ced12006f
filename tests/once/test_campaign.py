import pytest

from tests.once.campaign import TOO_LATE, kill_often


# The other targets are left to the campaign itself.
@pytest.mark.parametrize("name", ["run", "daemon", "worker", "portal", "undo", "overlap", "acknowledgement"])
def test_nothing_is_lost_or_applied_twice_after_a_kill_at_a_random_moment(site, name):
    stages = kill_often(site, name, kills=1, seed=7)
    assert stages.total() - stages[TOO_LATE] == 1
