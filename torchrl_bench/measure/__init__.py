"""The measuring engine: takes two subjects and some cases, and gives pairs and their results."""
