"""Runs one case exactly as asv's own runner does."""

from asv_runner.run import _run

from ..instruments import allocator


def run(timing: bool, *runner_arguments: str) -> None:
    if timing:
        allocator.steady()
    _run(runner_arguments)
