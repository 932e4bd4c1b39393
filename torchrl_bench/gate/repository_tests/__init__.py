"""The repository's own tests and new benchmarks, for the changed lines that no case runs."""
