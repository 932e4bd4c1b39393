"""Figures, results and causes in words, for every command and report."""
