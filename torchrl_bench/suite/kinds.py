"""The kinds of benchmark, and how the engine's treatment of them differs.

worker/kinds/ lists, sets up, calls and tears down each kind.
"""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class BenchmarkKind:
    shares_workload: bool = False
    """Whether the methods of a class all measure one call. If so, one process takes all their
    counts, which never vary, and a CUDA process can be reused for another case."""
    traced: bool = True
    gets_long_run: bool = True
    fewest_blocks: int = 2
    starts_alone: bool = False
    """Whether it gets the whole machine until it has shown that one core is enough."""
    shares_imports: bool = False
    """Whether all its pairs may fork from one import, whose bias is far below the case's factor."""


WORKLOAD = BenchmarkKind(shares_workload=True)
"""A class of the built-in suite."""
IMPORT = BenchmarkKind(shares_workload=True, shares_imports=True)
"""The built-in suite's timing of the import, which measure/sides/imports.py takes in forks."""
FUNCTION = BenchmarkKind()
"""A user's asv benchmark or test."""
PROGRAM = BenchmarkKind(traced=False, gets_long_run=False, fewest_blocks=1, starts_alone=True)
"""A script, or `timeraw_` code. Each call is a new process, which may do anything. Its time already
includes the costs that a long run looks for, and its pairs are too costly to discard."""
TEST = BenchmarkKind(gets_long_run=False, fewest_blocks=1, shares_imports=True)
"""A test of the measured repository, which the gate chose for lines that no case runs."""
