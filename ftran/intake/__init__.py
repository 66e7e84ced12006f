"""From a dropped file to bytes that can be trusted, and on to the archive."""
