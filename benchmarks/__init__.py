"""Benchmarks that run the real command. docs/performance.md has the figures."""
