"""The tool's end of the worker protocol: starts, forks, calls and ends benchmark processes."""
