"""The statements of operations.sql, and users' text made fit for them."""

from ftran.store import queries
from ftran.store.batches import storable

SQL = queries.load(__package__, "operations.sql")
MAX_ID = 2**63 - 1


def wanted(text: str | None) -> str | None:
    """A filter's text, or None for no filter. NUL is stored as its symbol."""
    return storable(text or "").replace("\0", "\u2400").strip() or None
