import random

import polars as pl
import pytest

from ftran.features.duplicates import hash_index


@pytest.mark.parametrize("seed", range(3))
def test_the_index_finds_just_what_was_added(site, monkeypatch, seed):
    site.ftran("db", "migrate")
    monkeypatch.setattr(hash_index, "_LARGE_RUN", 6000)
    monkeypatch.setattr(hash_index, "_PAGES_AT_ONCE", 3)
    dice, added = random.Random(seed), []
    # Few low halves and few high ones, so that most hashes agree with others in one of them.
    halves = [0, 2**32 - 1, *(dice.getrandbits(32) for _ in range(200))]

    def draw(count):
        return [dice.choice(halves) * 2**32 + dice.choice(halves) for _ in range(count)]

    for target in range(12):
        entries = [(one, target) for one in draw(dice.choice([1, 40, 1900, 5000]))]
        frame = pl.DataFrame(entries, {"hash": pl.UInt64, "target": pl.UInt32}, orient="row")
        hash_index.add(site.db, "ours", frame)
        hash_index.add(site.db, "theirs", frame.head(9).with_columns(target=99))
        added += entries
        wanted = draw(dice.choice([1, 30, 9000]))
        found = hash_index.find(site.db, "ours", pl.Series(wanted, dtype=pl.UInt64))
        asked = set(wanted)
        assert sorted(found.rows()) == sorted(entry for entry in added if entry[0] in asked)


def test_the_parts_of_a_large_file_cover_every_hash_once():
    parts = list(hash_index.hash_ranges(5_000_000))
    assert [first for first, _ in parts] == [0, *(last + 1 for _, last in parts[:-1])]
    assert (len(parts), parts[-1][1]) == (3, 2**64 - 1)
