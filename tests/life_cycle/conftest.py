import pytest

pytest.register_assert_rewrite("tests.life_cycle.ledger")


@pytest.fixture
def ledger(site):
    from tests.life_cycle.ledger import Ledger

    ledger = Ledger(site)
    yield ledger
    ledger.check_books()
