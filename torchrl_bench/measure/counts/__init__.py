"""The figures that need no timing: counts, memory sizes and outputs."""
