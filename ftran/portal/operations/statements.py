"""The statements of operations.sql, and users' text made fit for them."""

from ftran.store import queries
from ftran.wording import storable

SQL = queries.load(__package__, "operations.sql")
MAX_ID = 2**63 - 1


def wanted(text: str | None) -> str | None:
    """A filter's text, or None for no filter."""
    return storable(text or "").strip() or None
