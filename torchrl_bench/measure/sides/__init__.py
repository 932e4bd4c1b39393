"""The processes of base and head: how they start, their cores and their limits."""
