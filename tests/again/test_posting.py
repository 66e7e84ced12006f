"""A record with an id, which an endpoint may have taken without an answer."""

import pytest

from tests.again.desk import Desk

POSTED = """fields = [{{ name = "ref" }}, {{ name = "account" }}, {{ name = "amount", type = "decimal" }}]
services = [{{ kind = "http", url = "{url}", attempts = 1 }}]"""


@pytest.mark.parametrize("giving_up", ["max_retries = 0", ""], ids=["out of retries", "cancelled"])
def test_a_record_without_an_answer_is_posted_again_under_its_first_key(site, endpoint, giving_up):
    desk = Desk(site).adding(f'record_id = ["ref"]\n{giving_up}', body=POSTED.format(url=endpoint.url))
    endpoint.always = lambda post: endpoint.take(post) and None
    print(desk.send("1,A,1").output, site.statuses(1))
    print(site.ftran("cancel", 1).output)
    endpoint.always = None
    print(desk.send("2,A,2 1,A,1").output, site.statuses(1), site.statuses(2))
    assert endpoint.posts[-1].keys[-1] == endpoint.posts[0].keys[0]
    assert sorted(record["ref"] for record in endpoint.taken.values()) == ["1", "2"]
