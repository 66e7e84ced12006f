"""A record with an id, which an endpoint may have taken without an answer."""

import pytest

from tests.again.desk import Desk

POSTED = """fields = [{{ name = "ref" }}, {{ name = "account" }}, {{ name = "amount", type = "decimal" }}]
services = [{{ kind = "http", url = "{url}" }}]"""


@pytest.mark.parametrize("end", ["out of retries", "cancelled"])
def test_a_record_without_an_answer_is_posted_again_under_its_first_key(site, endpoint, end):
    desk = Desk(site).adding('record_id = ["ref"]\nretry_limit = 0', body=POSTED.format(url=endpoint.url))
    endpoint.always = lambda post: endpoint.take(post) and None
    first = desk.send("1,A,1")
    print(first.output, site.statuses(1))
    endpoint.always = None
    print(desk.send("2,A,2 1,A,1").output, site.statuses(1), site.statuses(2))
    assert endpoint.posts[-1].keys[-1] == endpoint.posts[0].keys[0]
    assert sorted(record["ref"] for record in endpoint.taken.values()) == ["1", "2"]
