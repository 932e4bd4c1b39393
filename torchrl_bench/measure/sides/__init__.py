"""The processes of base and head: their cores, their imports and their limits."""
