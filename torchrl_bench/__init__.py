"""Installs, compares and shows TorchRL commits. ARCHITECTURE.md describes the layers."""
