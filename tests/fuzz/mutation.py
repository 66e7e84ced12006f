"""Seeded mutation under Hypothesis. FTRAN_FUZZ=100 tries a hundred times as many inputs, and new ones."""

import os
import random

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ftran.config.toml import Mistake
from ftran.errors import FtranError

_TIMES = int(os.environ.get("FTRAN_FUZZ", "0"))


def fuzzed(examples):
    """For a test that takes `rng`."""
    rules = settings(
        max_examples=examples * (_TIMES or 1),
        derandomize=not _TIMES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
    )
    return lambda test: rules(given(rng=st.integers(0, 2**64).map(_Seeded))(test))


class _Seeded(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self._seed = seed

    def __repr__(self):
        return f"random.Random({self._seed})"


def mutated(rng, sample, tokens):
    """Text or bytes with a few parts cut, repeated or replaced by one of the tokens."""
    for _ in range(rng.choice([1, 1, 1, 2, 3, 5])):
        start, source = rng.randint(0, len(sample)), rng.randint(0, len(sample))
        end = start + rng.choice([0, 0, 0, 1, 1, 2, 4, rng.randint(0, 30)])
        token, copied = rng.choice(tokens), sample[source : source + rng.randint(1, 40)]
        sample = sample[:start] + rng.choice([token, token, token, copied, sample[:0]]) + sample[end:]
    return sample


def outcome(attempt, *arguments):
    """The result, or None for a refusal. Any other exception fails the test."""
    try:
        return attempt(*arguments)
    except (FtranError, Mistake):
        return None
