"""The kinds of benchmark, as their processes see them.

A suite is a `Suite`: built_in.py, or users.py for asv benchmarks, pytest tests and scripts. Each
finds a `Benchmark`, which is all that paired_case.py needs to set a case up, call it and end it.
"""
