"""Finds which cases a change reaches, and which changed lines they run."""
