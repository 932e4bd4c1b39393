"""The call stacks of one call tell a loop from a helper that has several callers."""

from pathlib import Path

from torchrl_bench.base import paths
from torchrl_bench.process import launcher

REPEATS = {
    "read(); read(); read(); read()": [1, 1, 1, 1],
    "[read() for _ in range(100)]": [100],
    "for _ in range(100): read(), read()": [100, 100],
    "recurse(20)": [19, 1],
}


def test_only_a_loop_or_a_recursion_repeats_a_call_stack(build_release):
    with launcher.launch(build_release("v0.15.0"), paths.SUITE) as side, side.worker(False) as one:
        one.call_named("site.addsitedir", str(Path(__file__).parents[1]))
        assert {code: one.call_named("loop_checks.repeats", code) for code in REPEATS} == REPEATS
