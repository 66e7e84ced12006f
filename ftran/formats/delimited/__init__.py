"""CSV, PSV and other delimited files."""
