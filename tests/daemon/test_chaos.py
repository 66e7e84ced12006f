from tests.daemon.chaos import Chaos, own_cluster


def test_each_record_is_applied_once_through_kills_restarts_and_cut_links(site, relay, tmp_path):
    with own_cluster(tmp_path / "chaos", durable=False) as (own_site, cluster):
        chaos = Chaos(own_site, cluster, relay, seed=4, workers=1)
        chaos.run(rounds=4, files_per_round=3)
    assert chaos.blows == {"kill_daemon": 1, "restart_database": 1, "cut_link": 1, "kill_worker": 1}
