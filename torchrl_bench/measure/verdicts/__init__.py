"""Takes pairs in rounds, until each case has a verdict."""
