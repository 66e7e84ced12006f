"""Files that go out: made from a query, kept in the database, and delivered through the outbox."""
