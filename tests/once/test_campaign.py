from tests.once.campaign import TARGETS, Campaign


def test_nothing_is_lost_or_applied_twice_after_kills_at_random_moments(site, cluster_url, tmp_path):
    campaign = Campaign(tmp_path, cluster_url, seed=7)
    campaign.run(kills=5)
    assert sorted(name for name, _ in campaign.hits.elements()) == sorted(TARGETS)
