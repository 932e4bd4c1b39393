"""The folder that goes on PYTHONPATH for its sitecustomize.py."""
