from contextlib import ExitStack, closing

import pytest

from tests.once.campaign import TARGETS


@pytest.fixture
def make(site):
    """Makes a target by its name, and ends its processes afterwards."""
    with ExitStack() as made:
        yield lambda name, *more, **named: made.enter_context(closing(TARGETS[name](site, *more, **named)))
