"""What every layer needs: errors, paths, settings, the cache, subprocesses and progress."""
