"""The server that takes the tool's requests, and what it passes on to its children."""
