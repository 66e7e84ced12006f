"""The one rule by which a delay grows."""

_MAX_DOUBLINGS = 40


def backoff(failures: int, first: float, longest: float) -> float:
    """The delay after so many failures in a row: `first` after one, and doubling up to `longest`."""
    return min(first * 2.0 ** min(failures - 1, _MAX_DOUBLINGS), longest)
