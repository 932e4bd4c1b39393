"""Tests with real processes, real asv and a browser, on toy packages."""
