"""Tests that need no torch, no cache, no network and no browser."""
