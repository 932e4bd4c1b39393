"""Turns the settings and asv.conf.json into a repository, an environment and a suite."""

from .project import Project

__all__ = ["Project"]
