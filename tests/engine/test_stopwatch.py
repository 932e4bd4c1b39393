"""The gate on workloads of known cost, wherever that cost is paid."""

import pytest
from conftest import change, gate, on_head
from own_suites import one_round

from torchrl_bench.calibration import neighbour
from torchrl_bench.measure.sides import process_pair
from torchrl_bench.measure.sides.process_pair import ProcessPair
from torchrl_bench.process import launcher
from torchrl_bench.stats.blocks import CostKind
from torchrl_bench.worker.running import paired_case
from torchrl_bench.worker.running.paired_case import Options

WORKLOADS = """
import concurrent.futures, multiprocessing, threading
def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until: pass
def on_a_new_thread(seconds):
    thread = threading.Thread(target=spin, args=[seconds]); thread.start(); thread.join()
class Work:
    params = [["caller", "new thread", "helper", "asleep", "child", "prefetched"]]
    pool = None
    def setup(self, where):
        if where == "child":
            fork = multiprocessing.get_context("fork")
            self.pool = self.pool or concurrent.futures.ProcessPoolExecutor(1, fork)
        self.pool = self.pool or concurrent.futures.ThreadPoolExecutor(1)
    def prefetched(self, seconds):
        ready = getattr(self, "next", None) or self.pool.submit(time.sleep, seconds)
        ready.result()
        self.next = self.pool.submit(time.sleep, seconds)
    def time_it(self, where):
        if not head(): return time.sleep(0.01) if where in ("asleep", "prefetched") else spin(0.01)
        elsewhere = lambda seconds: self.pool.submit(spin, seconds).result()
        ways = {"caller": spin, "new thread": on_a_new_thread, "asleep": time.sleep}
        ({"prefetched": self.prefetched} | ways).get(where, elsewhere)(0.02)
"""


def test_twice_the_work_reads_as_twice_on_any_thread_asleep_or_in_a_child(project, checkout):
    """Base does it all on the calling thread."""
    on_head(project, WORKLOADS)
    change(checkout)
    _, cases = gate(
        project, checkout, "HEAD^", "-b", "^extra", "--quick", "--factor", "9", expect=0
    )
    assert len(cases) == 6
    assert not {name: row["ratio"] for name, row in cases.items() if not 1.4 < row["ratio"] < 2.9}


@pytest.mark.parametrize("default_allocator", [False, True])
def test_a_heap_that_grows_once_more_costs_page_faults_only_in_a_long_run(
    project, build_release, default_allocator
):
    project.add_benchmarks(
        "def setup(size=30_000_000): b'1' * size\n"
        "def time_it(size=25_000_000): b'1' * size, b'2' * size\n"
    )
    suite, options = project.root / "benchmarks", Options(True, default_allocator=default_allocator)
    with launcher.launch(build_release("v0.15.0"), suite) as side, side.worker(False) as worker:
        worker.call(paired_case.setup, str(suite), "extra.time_it", options)
        assert (worker.call(paired_case.block, 1).faults > 1000) == default_allocator


def test_a_wait_for_a_deadline_counts_in_full_on_a_shared_core(project, checkout):
    on_head(
        project,
        """
        def spin(clock):
            until = clock() + 0.02
            while clock() < until: pass
        def time_it():
            spin(time.perf_counter if head() else time.thread_time)
        """,
    )
    change(checkout)
    with neighbour.busy():
        _, cases = gate(project, checkout, "HEAD^", "-b", "^extra", "--factor", "1.4", expect=0)
    assert cases["extra.time_it"]["ratio"] > 0.75


@pytest.mark.parametrize("case", ["Constructor", "first_call"])
def test_an_import_is_a_slower_set_up_unless_base_made_it_earlier(project, checkout, case):
    on_head(
        project,
        """
        class Constructor:
            def setup(self): _utils.load()
            def time_it(self): time.sleep(0.001)
        def time_first_call(): _utils.load(), time.sleep(0.001)
        """,
    )
    checkout.write("torchrl/heavy.py", "import time\ntime.sleep(0.05)\n")
    versions = {
        "Without": "def load(): pass\n",
        "Eager": "from . import heavy\ndef load(): pass\n",
        "Lazy": "def load(): from . import heavy\n",
    }
    for subject, source in versions.items():
        checkout.write("torchrl/_utils.py", source)
        checkout.save(subject)
    options = "HEAD", "-b", case, "--quick", "--factor", "1.5"
    gate(project, checkout, "HEAD^", *options, expect=0)
    (row,) = gate(project, checkout, "HEAD~2", *options, expect=1)[1].values()
    assert [cost["kind"] for cost in row["hidden_costs"]] == [CostKind.SET_UP]


def test_an_import_before_a_tests_set_up_takes_nothing_off_it(project, checkout):
    checkout.write("torchrl/heavy.py", "sum(range(10_000_000))\n")
    checkout.write(
        "test_it.py",
        "from torchrl import _utils, heavy\n"
        "def test_it(benchmark):\n    _utils.build()\n    benchmark(sum, range(10_000))\n",
    )
    for source in (
        "from . import heavy\ndef build(): pass\n",
        "def build(): sum(range(3_000_000))\n",
    ):
        checkout.write("torchrl/_utils.py", source)
        checkout.save("Edit")
    options = "--suite", checkout.path / "test_it.py", "--quick", "--factor", "1.5"
    (row,) = gate(project, checkout, "HEAD^", *options, expect=1)[1].values()
    assert CostKind.SET_UP in [cost["kind"] for cost in row["hidden_costs"]]


OWN_CLOCKS = """
import time
from torchrl.work import spin
def track_seconds():
    began = time.perf_counter()
    spin(0.03)
    return time.perf_counter() - began
track_seconds.unit = "seconds"
def time_with_a_timer(): spin(0.03)
time_with_a_timer.timer = lambda: time.perf_counter()
"""


def test_the_users_own_clock_never_runs_beside_the_other_side(clone, monkeypatch):
    monkeypatch.setattr(ProcessPair, "at_once", lambda *_: pytest.fail("They share a core"))
    clone.write("mine.py", OWN_CLOCKS)
    pairs = one_round(clone, suite="mine.py")
    assert len(pairs) == 2
    assert all(min(pair.values.values()) >= 0.03 for found in pairs.values() for pair in found)


def test_a_slow_first_call_does_not_shorten_the_timing(clone):
    source = "import functools, time\nstart = functools.cache(lambda: time.sleep(0.05))\n"
    clone.write("mine.py", source + "def time_it(): start()")
    (pairs,) = one_round(clone, suite="mine.py").values()
    assert min(pair.calls for pair in pairs) > 100


def test_a_slow_set_up_is_no_hang_if_base_skips_the_case(clone, monkeypatch):
    monkeypatch.setattr(process_pair, "_LEAST_TIMEOUT", 1)
    monkeypatch.setattr(process_pair, "_TIMEOUT_RATIO", 1)
    clone.write(
        "mine.py",
        "import functools, time\nfrom torchrl import work\n@functools.cache\ndef setup():\n"
        "    if not hasattr(work, 'new'): raise NotImplementedError\n    time.sleep(2)\n"
        "def time_it(): pass",
    )
    (pairs,) = one_round(clone, suite="mine.py").values()
    assert all(pair.values and not pair.errors for pair in pairs)


def test_a_users_case_with_workers_runs_alone_on_a_machine_with_a_gpu(clone):
    clone.write(
        "mine.py",
        "from concurrent.futures import ThreadPoolExecutor\nfrom torchrl.work import spin\n"
        "def time_it(): ThreadPoolExecutor(1).submit(spin, 0.01).result()",
    )
    (pairs,) = one_round(clone, {"may_use_gpu": True}, suite="mine.py").values()
    assert pairs and all(pair.concurrent and pair.ratio for pair in pairs)
