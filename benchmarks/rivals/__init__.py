"""The programs that ftran is timed against. benchmarks/contenders.py runs them."""
