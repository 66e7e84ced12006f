"""What a file would do, and whether it may."""
