"""The published site: our overview, and our changes to asv's pages."""
