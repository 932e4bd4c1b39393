"""Tests on real torch and TorchRL."""
