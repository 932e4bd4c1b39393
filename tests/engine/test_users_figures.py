"""A figure is the work that the user wrote, on the commit that was named."""

import csv
import json
import tracemalloc

import pytest
from conftest import gate
from fake_packages import write
from own_suites import measuring

from torchrl_bench.measure.sides.process_pair import Side

LAZY = """
import asyncio, time
class Policy:
    def __init__(self, seconds): self.seconds = seconds
async def time_awaited(): await asyncio.sleep(0.02)
def time_returned(): return asyncio.sleep(0.02)
def time_map(): return map(time.sleep, [0.02])
def time_generator(): yield time.sleep(0.02)
async def time_async_generator(): yield await asyncio.sleep(0.02)
class Act:
    params = [[(Policy(0.002), 1), (Policy(0.02), 1)]]
    async def setup(self, point): self.seconds = point[0].seconds
    def time_act(self, _): time.sleep(self.seconds)
"""


def test_coroutines_and_generators_run_and_points_that_print_alike_stay_apart(clone):
    clone.write("mine.py", LAZY)
    with measuring(clone, suite="mine.py") as (cases, take):
        times = {name: take(name).values[Side.HEAD] for name in cases}
    short, long = (seconds for name, seconds in times.items() if "time_act" in name)
    assert 0.002 <= short < long and len(times) == 7
    assert sorted(times.values())[1] >= 0.02


INDIRECT = {
    "pytest.ini": "[pytest]\nrequired_plugins = pytest-benchmark\naddopts = --strict-markers",
    "suite/conftest.py": "import pytest\n@pytest.fixture\ndef timed(benchmark): return benchmark",
    "suite/bench_wrapped.py": "import time\ndef test_wrapped(timed): timed(time.sleep, 0.02)",
    "suite/train.py": "def test(model): pass\nraise SystemExit('a script')",
    "suite/test_direct.py": """
import asyncio, pytest, time
@pytest.mark.benchmark
def test_marked(): time.sleep(0.02)
@pytest.mark.timeout(0.001)
def test_awaited(benchmark): benchmark(asyncio.sleep, 0.02)
def test_by_name(request): request.getfixturevalue("benchmark")(time.sleep, 0.02)
@pytest.fixture
def asked(request): return request.getfixturevalue("benchmark")
def test_asked(asked): asked(time.sleep, 0.02)
def bench_misnamed(benchmark): pass
""",
}


def test_each_way_to_write_a_test_is_timed_or_named(clone, caplog):
    write(clone.path, INDIRECT)
    with measuring(clone, suite="suite") as (cases, take):
        assert len(cases) == 5
        assert all(take(name).values[Side.BASE] >= 0.02 for name in cases)
    assert caplog.text.count("looks like a benchmark") == 1 and "bench_misnamed" in caplog.text
    assert not (clone.path / ".benchmarks").exists()


FORKS = "import os, sys, time\nif os.fork() == 0: sys.exit(0)\nos.wait()\ntime.sleep(0.1)\n"


@pytest.mark.parametrize("end", ["", "1 / 0"])
def test_a_script_that_forks_is_its_parent(clone, end):
    clone.write("mine.py", FORKS + end)
    with measuring(clone, script="mine.py") as (_, take):
        found = take("mine.py")
    assert "ZeroDivision" in found.errors[Side.HEAD] if end else found.values[Side.HEAD] >= 0.1


CHILDREN = """
import os, subprocess, sys, torchrl
code = "import sys, torchrl; assert sys.dont_write_bytecode; print(torchrl.__file__, end='')"
for start, env in (
    ([sys.executable], {}),
    ([sys.executable], {"PYTHONPATH": os.getcwd()}),
    ([sys.executable, "-I"], None),
    ([sys.executable, "-Es", "-W", "ignore"], None),
    (["python"], {"PATH": f"{sys.prefix}/bin"}),
    ([f"{sys.prefix}/bin/python"], {}),
    (["python"], os.environ | {"PYTHONPATH": "."}),
):
    assert subprocess.check_output([*start, "-c", code], env=env, text=True) == torchrl.__file__
assert subprocess.check_output([sys.executable, "-Ic", code, "-E"], text=True) == torchrl.__file__
"""


def test_a_subprocess_with_its_own_environment_gets_the_commit(clone):
    clone.write("mine.py", CHILDREN)
    with measuring(clone, script="mine.py") as (_, take):
        assert not take("mine.py").errors


def test_large_output_takes_little_memory(clone):
    clone.write("mine.py", "for _ in range(20): print('x' * 10**6)")
    with measuring(clone, script="mine.py") as (_, take):
        tracemalloc.start()
        assert not take("mine.py").errors
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2e6


def test_a_script_that_keeps_more_memory_fails_at_its_line(clone, project):
    clone.write("torchrl/batches.py", "import time\ndef take():\n    time.sleep(0.002)\n")
    clone.save("Takes")
    clone.append(
        "torchrl/batches.py",
        "    KEPT.append(bytes(10**6).replace(b'0', b'1') + b'.')\nKEPT = []\n",
    )
    clone.save("Keeps")
    clone.write("mine.py", "from torchrl.batches import take\nfor _ in range(40): take()")
    options = "--script", clone.path / "mine.py", "--factor", "2", "--quick"
    output, rows = gate(project, clone, "HEAD~", *options, expect=1)
    (row,) = rows.values()
    assert {"peak memory", "memory that grows with use"} <= {c["kind"] for c in row["hidden_costs"]}
    assert any(c["bytes"] > 3e7 and "KEPT" in c["source"] for c in row["causes"]["functions"]), (
        output
    )


RATE = """
from torchrl.work import step
def track_steps(): return 2000 / step()
track_steps.unit = "steps per second"
"""


def test_a_rate_is_a_rate_everywhere(clone, project, tmp_path, page):
    clone.write("mine.py", RATE)
    project.variables |= {"TORCHRL_REPO": str(clone.path)}
    project.variables |= {"TORCHRL_BENCH_SUITE": str(clone.path / "mine.py")}
    fast, slow = "2,000 steps per second", "1,000 steps per second"
    output, rows = gate(project, clone, "HEAD~", "--quick", expect=1)
    assert f"{fast} → {slow}" in output and rows["mine.track_steps"]["rate"] == "steps per second"
    project.bench("export", project.root / "my report", "--csv", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open() as file:
        cells = [(row["unit"], float(row["value"])) for row in csv.DictReader(file)]
    assert cells == [("steps per second", 2000), ("steps per second", 1000)]
    assert slow in project.bench("time", "--quick")
    project.asv("run", "HEAD~2..HEAD")
    assert f"{slow} (-50%)" in project.bench("show")
    assert slow in project.asv("show", "HEAD")
    assert f"{fast} → {slow}" in project.asv("compare", "HEAD~", "HEAD")
    project.asv("publish", "-o", site := tmp_path / "site")
    for graph in site.glob("graphs/**/mine.track_steps.json"):
        assert [value for _, value in json.loads(graph.read_text())] == pytest.approx([2000, 1000])
    page.goto(f"{site.as_uri()}/index.html#/case?name=mine.track_steps")
    assert f"{fast} → {slow}" in page.inner_text("main")


LOCKED = """
import multiprocessing
LOCKS = []
def setup(): LOCKS.append(multiprocessing.get_context("spawn").Lock())
def time_it(): sum(range(1000))
"""


def test_a_lock_of_multiprocessing_is_no_worker(clone, project):
    clone.write("mine.py", LOCKED)
    output = project.bench(
        "time", "--quick", "--repo", clone.path, "--suite", clone.path / "mine.py"
    )
    assert "peak memory" in output and "runs alone" not in output


SPAWNING = """
import multiprocessing, os, sys
SPAWN = multiprocessing.get_context("spawn")
KEPT = []
def tell(pipe): pipe.send("asv_runner" in sys.modules), pipe.recv()
def start():
    ours, theirs = SPAWN.Pipe()
    KEPT.append((ours, SPAWN.Process(target=tell, args=[theirs])))
    KEPT[-1][1].start()
    return ours
class Waits:
    def setup(self): self.is_fork = start().recv()
    def time_it(self): assert self.is_fork
class Silenced(Waits):
    def setup(self): os.environ["PYTHONWARNINGS"] = "ignore"; super().setup()
class StartsInTheCall(Waits):
    def time_it(self): assert not start().recv()
class WaitsInTheCall:
    number = 1
    def setup(self): self.pipe = start()
    def time_it(self): assert not self.pipe.recv()
class EndsInTheCall(Waits):
    number, calls = 1, 0
    def time_it(self):
        self.calls += 1
        assert self.calls == 1 or not self.is_fork
        KEPT[-1][0].send(0), KEPT[-1][1].join()
class SpawnsInAFork:
    def setup(self):
        fork = multiprocessing.get_context("fork").Process(target=lambda: os._exit(start().recv()))
        fork.start(), fork.join()
        self.code = fork.exitcode
    def time_it(self): assert self.code == 0
class SetsAVariable(Waits):
    def setup(self): os.environ["MINE"] = "1"; super().setup()
    def time_it(self): assert not self.is_fork
"""


def test_only_a_worker_whose_start_and_end_cannot_matter_comes_from_the_fork_server(clone):
    clone.write("mine.py", SPAWNING)
    with measuring(clone, suite="mine.py") as (cases, take):
        assert [take(name).errors for name in cases] == [{}] * 7
