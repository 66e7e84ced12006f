"""A record with an id, which an endpoint may have taken without an answer."""

import pytest

from tests.again.desk import Desk

POSTED = """key = []
fields = [{{ name = "ref" }}, {{ name = "account" }}, {{ name = "amount", type = "decimal" }}]
services = [{{ kind = "http", url = "{url}", attempts = 1 }}]"""


@pytest.mark.parametrize(
    ("retries", "first", "second"), [(0, "IGNORE", "PROCESSED"), (3, "PROCESSED", "SKIPPED")]
)
def test_a_record_without_an_answer_is_posted_again_under_its_first_key(
    site, endpoint, retries, first, second
):
    top = f'record_id = ["ref"]\nmax_retries = {retries}'
    desk = Desk(site).adding(top, body=POSTED.format(url=endpoint.url))
    endpoint.script = [lambda post: endpoint.take(post) and None]
    desk.send("1,A,1")
    desk.send("2,A,2 1,A,1")
    desk.process()
    assert (site.statuses(1), site.statuses(2)) == ([first], ["PROCESSED", second])
    assert endpoint.posts[-1].keys[-1] == endpoint.posts[0].keys[0]
    assert sorted(record["ref"] for record in endpoint.taken.values()) == ["1", "2"]
