"""Clocks and gauges of a process, and the settings that keep them steady. They know no case."""
