"""History as ratios to a reference commit, stored as ordinary asv results."""
