"""Finds the sizes at which a change is worth measuring. The engine then gives the verdict.

choice.py picks the cases and axes, ladder.py their sizes, and rung.py counts both sides at one.
check.py runs all that.
"""
