"""Finds where a case's call spends its time and memory."""
