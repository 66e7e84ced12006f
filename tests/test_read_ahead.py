import threading

from ftran.read_ahead import Beside, read_ahead


def test_all_of_a_source_is_read_on_one_thread_while_others_are_idle():
    together = threading.Barrier(4)
    with Beside() as beside:
        for _ in range(4):
            beside.submit(together.wait, 10)
    threads = set(read_ahead(threading.get_ident() for _ in range(200)))
    assert len(threads) == 1 and threading.get_ident() not in threads
