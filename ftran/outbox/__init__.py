"""What leaves ftran for people and other systems: alerts and receipts, through one durable queue."""
