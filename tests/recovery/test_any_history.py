"""For other seeds: FTRAN_RECOVERY_SEEDS=100-199 pytest tests/recovery/test_any_history.py"""

import os

import pytest

from tests.recovery.backups import killed_at, restore
from tests.recovery.histories import History, tables

FIRST, LAST = map(int, os.environ.get("FTRAN_RECOVERY_SEEDS", "1-1").split("-"))


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_any_history_restored_to_any_dump_and_recovered_gives_the_same_tables(site, endpoint, seed):
    history = History(site, endpoint, seed)
    history.live(steps=20, dumps=2)
    expected, taken, story = tables(site), dict(endpoint.taken), "\n".join(history.log)
    for dump in history.dice.sample(history.dumps, len(history.dumps)):
        restore(site, dump)
        for _ in range(history.dice.choice([0, 4])):
            with killed_at(history.dice.randint(20, 250)):
                site.ftran("recover", "--yes")
        done = site.ftran("recover", "--yes")
        assert done.exit == 0, f"{story}\n{done.output}"
        for name, rows in tables(site).items():
            assert rows == expected[name], f"{name} differs in {set(rows) ^ set(expected[name])}:\n{story}"
        assert endpoint.taken == taken, story
        assert site.ftran("recover", "--json").lines == []
