"""Imports a build, sets a case up and runs it."""
