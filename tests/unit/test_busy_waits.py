"""Which edits spin until a deadline."""

import pytest

from torchrl_bench.measure.pairs import busy_waits
from torchrl_bench.repo import edits


def spins(source):
    old, new = ({"torchrl/a.py": text.encode()} for text in ("def f(): pass\n", source))
    return busy_waits.in_edits(edits.between(old, new), new)


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        ("while time.perf_counter() < end: pass", True),
        ("while True:\n        if monotonic_ns() > end: break", True),
        ("while (datetime.now() - start).total_seconds() < 1: x.add_(1)", True),
        ("while time.time() < start + self.budget(): getattr(x, 'target')", True),
        ("while time.time() < end: self.get_step()", True),
        ("while time.time() < end: time.sleep(0.01)", False),
        ("while time.thread_time() < end: pass", False),
        ("while time.time() < end and not pipe.poll(): pass", False),
        ("while not flag.value:\n        if time.time() > end: raise TimeoutError", False),
    ],
)
def test_a_loop_spins_if_it_reads_the_wall_clock_and_waits_for_nothing_else(loop, expected):
    assert spins(f"def f():\n    {loop}\n") == expected


def test_an_import_can_spin_too():
    assert spins("def f(): pass\nwhile time.time() < end: pass\n")
    assert not spins("def f(): pass\nend = time.time()\n")
