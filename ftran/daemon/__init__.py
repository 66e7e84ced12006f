"""`ftran daemon`: runs the feeds, the outbox and what earlier batches left."""
