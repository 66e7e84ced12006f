"""Files and records that come again."""
