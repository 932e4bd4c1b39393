"""Runs inside the benchmark environment: what the count of synchronisations takes for a loop."""

from contextlib import contextmanager

import torch

from benchmarks.support import host_syncs


def repeats(statement):
    @contextmanager
    def prepared():
        x = torch.ones(2, device="cuda")

        def read():
            return x.sum().item()

        def recurse(depth):
            return depth and read() + recurse(depth - 1)

        code = compile(statement, "statement", "exec")
        yield lambda: exec(code, {"read": read, "recurse": recurse})

    return [site["calls"] for site in host_syncs.on_pretend_gpu(prepared)]
