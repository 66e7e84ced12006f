import pytest

from tests.undo.depots import Depots


@pytest.fixture
def depots(site):
    return Depots(site)
