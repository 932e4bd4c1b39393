"""The figures that need no timing: counts, memory and outputs."""
