"""Records what a build defines, and which of that a case runs and reads."""
