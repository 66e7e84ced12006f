import gc
import threading
import time
from concurrent.futures import wait

from ftran.read_ahead import Beside, read_ahead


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
