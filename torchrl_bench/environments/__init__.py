"""Installs what a commit runs on: a Python with torch, and the commit's build on its path."""
