"""The kinds of benchmark, and how the engine's treatment of them differs.

Other code asks for a trait, and never for the kind itself. worker/kinds/ lists, sets up, calls and
tears down each kind.
"""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class BenchmarkKind:
    shares_workload: bool = False
    """Whether the methods of a class all measure one call. If so, one process takes all their
    counts, which never vary, and a CUDA process can be reused for another case."""
    is_process: bool = False
    """Whether each call is a new process, which may do anything. No trace follows it, it gets the
    whole machine until it has shown that one core is enough, and one call shows its leaks."""
    gets_long_run: bool = True
    fewest_blocks: int = 2
    shares_imports: bool = False
    """Whether all its pairs may fork from one import, whose bias is far below the case's factor."""
    compares_peaks: bool = True
    """Whether each pair of a timing also compares its peak memory."""
    times_the_import: bool = False
    """Whether measure/sides/import_timing.py takes its figure, in forks that have only torch."""
    reports_old_failure: bool = False
    """Whether the reports point out a failure on both sides, for the benchmark's author."""
    timeout_is_a_bound: bool = False
    """Whether a timeout on head alone gives a least ratio, instead of a broken case."""


WORKLOAD = BenchmarkKind(shares_workload=True, compares_peaks=False)
"""A class of the built-in suite."""
IMPORT = BenchmarkKind(shares_workload=True, shares_imports=True, times_the_import=True)
"""The built-in suite's timing of the import."""
FUNCTION = BenchmarkKind(reports_old_failure=True)
"""A user's asv benchmark or test."""
PROGRAM = BenchmarkKind(is_process=True, gets_long_run=False, fewest_blocks=1)
"""A script, or `timeraw_` code. Its time already includes the costs that a long run looks for, and
its pairs are too costly to discard."""
TEST = BenchmarkKind(
    gets_long_run=False,
    fewest_blocks=1,
    shares_imports=True,
    compares_peaks=False,
    timeout_is_a_bound=True,
)
"""A test of the measured repository, which the gate chose for lines that no case runs."""
