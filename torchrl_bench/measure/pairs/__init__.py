"""Times one pair, and reads its figures."""
