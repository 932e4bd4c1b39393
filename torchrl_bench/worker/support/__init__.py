"""Links to files of benchmarks/support/. The suite and the tool each run without the other."""
