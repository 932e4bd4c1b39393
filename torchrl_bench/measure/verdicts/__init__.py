"""Decides which cases get more pairs, and turns their pairs into verdicts."""
