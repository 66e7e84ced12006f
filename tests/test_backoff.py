from ftran.backoff import backoff


def test_a_delay_doubles_up_to_its_limit_however_many_failures_there_are():
    assert [backoff(failures, 30, 200) for failures in (1, 2, 3, 4, 10**9)] == [30, 60, 120, 200, 200]
