"""Compares the profiles of base and head, to find the cause of a change."""
