"""What the archive is told of each file, so that a restored database can catch up."""
