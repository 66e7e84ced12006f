import gc
import threading
import time
from concurrent.futures import wait

import pytest

from ftran.read_ahead import Beside, map_ahead, read_ahead


def test_all_of_a_source_is_read_on_one_thread_while_others_are_idle():
    together = threading.Barrier(4)
    with Beside() as beside:
        for _ in range(4):
            beside.submit(together.wait, 10)
    threads = set(read_ahead(threading.get_ident() for _ in range(200)))
    assert len(threads) == 1 and threading.get_ident() not in threads


def test_the_thread_of_a_reading_that_was_abandoned_still_works():
    circle = [read_ahead(range(1, 9))]
    next(circle[0])
    circle.append(circle)
    time.sleep(0.05)
    del circle
    gc.collect()
    with Beside() as beside:
        job = beside.submit(int, "7")
        done, _ = wait([job], timeout=5)
        job.cancel()
        assert done


def test_a_map_takes_one_item_ahead_on_the_callers_thread_and_none_beside_a_large_one():
    takers, workers = [], set()

    def items():
        for item in (1, 2, 100, 3, 4):
            takers.append(threading.get_ident())
            yield item

    def work(item):
        workers.add(threading.get_ident())
        return -item

    taken = [(result, len(takers)) for result in map_ahead(work, items(), lambda item: item == 100)]
    assert taken == [(-1, 2), (-2, 3), (-100, 3), (-3, 5), (-4, 5)]
    assert set(takers) == {threading.get_ident()} and len(workers) == 1 and workers.isdisjoint(takers)


def test_a_map_raises_the_fault_of_the_earlier_item():
    with pytest.raises(ZeroDivisionError):
        list(map_ahead(lambda item: 1 / item, map(int, ["1", "0", "x"])))
    results = map_ahead(lambda item: 1 / item, map(int, ["2", "x"]))
    assert next(results) == 0.5
    with pytest.raises(ValueError, match="invalid literal"):
        next(results)
