"""What a file would do, and whether it may: plans, guards, approval and snapshots."""
