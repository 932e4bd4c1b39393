"""Keeps figures from different library versions out of one result file."""

from collections.abc import Mapping

from ..base.errors import BenchError


def check(stored: Mapping[str, str], loaded: Mapping[str, str], file: str) -> None:
    """`file` says where the stored versions come from. Either side may lack a name."""
    for name, before in stored.items():
        # Two commits with identical sources share figures, and may differ in their version.
        if name != "torchrl" and loaded.get(name, before) != before:
            raise BenchError(
                f"{file} was measured with {name} {before}, and this run loads {loaded[name]}. "
                "Remove that file to measure the commit again, or start another series with "
                "TORCHRL_BENCH_MACHINE."
            )
