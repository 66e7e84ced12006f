"""Running a file's units on workers."""
