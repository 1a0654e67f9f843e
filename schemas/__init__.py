"""Events and results, their limits, and reading them from files."""
