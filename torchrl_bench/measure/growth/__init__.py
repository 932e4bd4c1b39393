"""Finds the sizes at which a change is worth measuring. The engine then gives the verdict.

A *ladder* is one case at rising sizes, and a *rung* is both sides at one size. choice.py picks the
cases and axes, ladder.py picks their sizes, rung.py counts a rung, and check.py runs all three.
"""
