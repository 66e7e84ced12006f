"""Worker pools, on Procrastinate. Import its modules only where a pool is used: they are slow to load."""
