"""Where a commit runs: a Python with torch, and each commit's build laid over it."""
