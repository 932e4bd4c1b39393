"""Intervals and the decision rule. Pure functions of samples, so simulation can test them."""
