import pytest

from tests.again.desk import Desk


@pytest.fixture
def postings(site):
    return Desk(site).adding()


@pytest.fixture
def customers(site):
    return Desk(site).setting()
