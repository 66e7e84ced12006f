import pytest

from tests.fixtures.http import Reply
from tests.run.payments import bank

__all__ = ["alerting", "bank"]


@pytest.fixture
def alerting(site, endpoint):
    """The table [alerts], with a webhook on `endpoint`."""
    endpoint.always = Reply()
    (site.home / "secret").write_text("s" * 32)
    return f'[alerts]\nwebhooks = {{ ops = "{endpoint.url}" }}\nsecret_file = "secret"\noutage_seconds = 0\n'
