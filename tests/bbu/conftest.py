import pytest

from tests.bbu.steward import Steward


@pytest.fixture
def bbu(site):
    return Steward(site)
