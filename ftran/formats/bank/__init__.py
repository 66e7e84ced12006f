"""Bank statements in BAI2 and MT940."""
