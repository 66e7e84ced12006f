import pytest

from tests.daemon.conftest import alerting
from tests.sources.bank import PLAIN

__all__ = ["alerting"]


@pytest.fixture
def bank(site):
    """No key and no check for duplicates, so a file that is taken twice shows in the table."""
    site.sql("CREATE TABLE payment (id text, amount numeric(12,2), arrival serial)")
    site.request_type(PLAIN)
    return site
