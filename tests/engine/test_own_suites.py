"""A user's own benchmarks: asv's forms, pytest-benchmark tests and scripts.

Most tests take single pairs, and read in a journal what the user's code saw.
"""

import json

import pytest
from conftest import figures, gate
from fake_packages import write
from own_suites import WORK, measuring, opened

from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts import tally
from torchrl_bench.suite import catalog, selection
from torchrl_bench.suite.catalog import Judged

JOURNAL = """
import os
def note(*words):
    with open(os.environ["JOURNAL"], "a") as file: print(*words, file=file)
"""


def journal(tmp_path):
    """The lines since the last look."""
    lines = (tmp_path / "journal").read_text().splitlines()
    (tmp_path / "journal").unlink()
    return lines


def verdict(found):
    return tally.failure([found, found])


ASV = """
from math import floor
import functools
from asv_runner.benchmarks.mark import SkipNotImplemented, skip_for_params
from torchrl.work import new, step
from .journal import note

def setup(*_): note("module setup")
def time_function(): step()
def time_new(): new()
def timeraw_code():
    return "step()", "import sys; assert 'inspect' not in sys.modules; from torchrl.work import *"
def mem_list(): return [0] * 1000 * step()
def peakmem_bytes(): b"x" * (30_000_000 * step())
def track_reward(): return step()
def track_rate(): return 100 / step()
track_rate.unit = "frames/s"

class Cached:
    params = [[1, 2, 3], [functools.partial(step)]]
    def setup_cache(self):
        note("setup_cache")
        open("data", "w").write("stored")
        return step()
    def setup(self, cache, size, _):
        if size == 2: raise NotImplementedError("too large")
    def teardown(self, cache, size, _): note("teardown", cache, size)
    def TimeRead(self, cache, size, _):
        if size == 3: raise SkipNotImplemented("not today")
        assert open("data").read() == "stored" and cache == step()

class Consuming:
    number, timeout, version, params = 1, 7, "mine", ["cpu", "cuda:0", "skipped"]
    def setup(self, _): self.items = [0]
    @skip_for_params([("skipped",)])
    def time_pop(self, _): self.items.pop()
"""


def test_every_form_of_asv(clone, tmp_path):
    files = {"__init__.py": "", "my-bench.py": ASV, "journal.py": JOURNAL, "bad.py": "import nope"}
    write(clone.path / "benchmarks", files)
    with measuring(clone, suite="benchmarks") as (cases, take):
        assert take("my-bench.time_function").values[Side.HEAD] >= 0.003
        assert "module setup" in journal(tmp_path)
        assert take("my-bench.timeraw_code").values[Side.HEAD] >= 0.0025
        assert take("my-bench.mem_list").ratio == pytest.approx(2, rel=0.05)
        assert take("my-bench.peakmem_bytes").ratio == pytest.approx(2, rel=0.15)
        assert take("my-bench.track_rate").values == {Side.BASE: 0.01, Side.HEAD: 0.02}
        assert cases["my-bench.track_rate"].judged is Judged.SAMPLED
        assert cases["my-bench.track_reward"].judged is Judged.EVIDENCE

        reads = [take(name) for name in cases if "TimeRead" in name]
        assert reads[0].ratio and not reads[0].errors
        assert [verdict(found)[1] for found in reads[1:]] == ["too large", "not today"]
        seen = journal(tmp_path)
        assert seen.count("setup_cache") == 2 and {"teardown 1 1", "teardown 2 1"} <= set(seen)

        cpu, cuda, skipped = (case for case in cases.values() if "time_pop" in case.name)
        assert take(cpu.name).ratio and (cpu.timeout, cpu.version) == (7, "mine")
        assert cuda.cuda and not cpu.cuda and "skip_params" in verdict(take(skipped.name))[1]

        assert verdict(take("my-bench.time_new")) == (
            "skipped",
            "There is nothing to compare with. On base: torchrl.work.new is not in this commit.",
        )
        failing, reason = verdict(take("bad.track_importable"))
        assert failing == "failing" and "No module named 'nope'" in reason


CONFTEST = f"""{JOURNAL}
import pytest, threading
@pytest.fixture
def mode():
    local = threading.local()
    local.on = True
    yield local
    note("fixture ended")
@pytest.fixture
def journal(): return note
def pytest_benchmark_update_json(config, benchmarks, output_json): pass
"""
TESTS = """
import multiprocessing, subprocess, sys
from concurrent.futures import ProcessPoolExecutor
import pytest, torchrl
from torchrl.work import new, step

@pytest.mark.benchmark(group="steps")
@pytest.mark.parametrize("size", [1, pytest.param(2, marks=pytest.mark.skip(reason="slow"))])
def test_step(benchmark, mode, size):
    benchmark.extra_info["size"] = size
    assert open("version.txt").read()
    assert benchmark(lambda times: mode.on and step(), times=size) and benchmark.stats["mean"]

class TestRounds:
    def test_pedantic(self, benchmark, journal):
        rounds = []
        def teardown(items): rounds.append(items)
        benchmark.pedantic(list.pop, setup=lambda: (([0],), {}), teardown=teardown, rounds=1)
        journal("emptied", not any(rounds))
        assert len(rounds) == 1

def test_children(benchmark):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        spawned = pool.submit(eval, "__import__('torchrl').__file__").result()
    code = "import torchrl; print(torchrl.__file__, end='')"
    child = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert spawned == child == torchrl.__file__ and "builds" in child
    benchmark(int)

def test_result(benchmark): assert benchmark(step) == 1
def test_new(benchmark): benchmark(new)
def test_unused(benchmark): pass
def test_ordinary(): raise AssertionError
"""


def test_pytest_benchmark_tests_in_the_clone(clone, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "--benchmark-disable")
    files = {"conftest.py": CONFTEST, "test_work.py": TESTS}
    write(clone.path / "benchmarks", files | {"test_bad.py": "1 / 0"})
    clone.write("benchmarks/other_name.py", "def test_found(benchmark): benchmark(int)")
    clone.write("pytest.ini", "[pytest]\npythonpath = .\naddopts = --cov\n")
    with measuring(clone, suite="benchmarks") as (cases, take):
        assert len(cases) == 9 and "other_name.test_found" in cases
        (pasted,) = selection.matching(list(cases.values()), "test_work.py::test_step[2]")
        assert pasted.name == "test_work.test_step('2')"
        found = take("test_work.test_step('1')")
        assert not found.errors and found.values[Side.HEAD] >= 0.003
        assert journal(tmp_path) == ["fixture ended"] * 2
        assert verdict(take("test_work.test_step('2')")) == ("skipped", "slow")
        found = take("test_work.TestRounds.test_pedantic")
        assert found.ratio and not found.errors and journal(tmp_path) == ["emptied True"] * 2
        found = take("test_work.test_children")
        assert found.ratio and not found.errors
        broken, reason = verdict(take("test_work.test_result"))
        assert broken == "broken" and "assert 2 == 1" in reason
        assert (
            "On base: torchrl.work.new is not in this commit"
            in verdict(take("test_work.test_new"))[1]
        )
        assert "does not call" in verdict(take("test_work.test_unused"))[1]
        failing, reason = verdict(take("test_bad.track_importable"))
        assert failing == "failing" and "ZeroDivisionError" in reason
    assert not list(clone.path.rglob("__pycache__")) and not list(clone.path.rglob(".*_cache"))


SCRIPT = f"""{JOURNAL}
import sys
from torchrl.work import spin, step
def main(steps):
    total = 0
    spin(0.03)
    os.mkdir("logs")
    try:
        # torchrl-bench: start
        for _ in range(steps):
            total += step()
        note(total, open("version.txt").read().strip())
        # torchrl-bench: stop
    except Exception: pass
    sys.exit(total - steps)
if __name__ == "__main__":
    main(int(sys.argv[1]))
"""


def test_a_script_and_its_marked_block(clone, tmp_path):
    clone.write("train.py", SCRIPT)
    with measuring(clone, script="train.py 2") as (_, take):
        found = take("train.py('2')")
        assert found.values[Side.BASE] >= 0.002 and found.values[Side.HEAD] >= 0.006
        assert not found.errors and set(journal(tmp_path)) == {"2 0.15.0", "4 0.15.0"}
    clone.write("train.py", SCRIPT.replace("torchrl-bench", ""))
    with measuring(clone, script="train.py 2") as (_, take):
        found = take("train.py('2')")
        assert found.values[Side.BASE] >= 0.032
        assert verdict(found) == ("broken", "The script called sys.exit(2).")
        assert not (clone.path / "logs").exists()


WITH_WORKERS = """
import multiprocessing, threading
from concurrent.futures import ProcessPoolExecutor
from torchrl.work import spin, step
def work(): return step()
if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    with ProcessPoolExecutor(1) as pool:
        assert pool.submit(work).result() == step()
    threading.Timer(1, int).start()
"""


@pytest.mark.full
def test_a_script_spawns_workers_of_its_own_build_and_waits_for_its_threads(clone):
    clone.write("train.py", WITH_WORKERS)
    with measuring(clone, script="train.py") as (_, take):
        found = take("train.py")
    assert not found.errors and min(found.values.values()) > 1


def test_a_file_that_head_cannot_import_keeps_its_cases(clone):
    source = "from torchrl.work import step\nassert step() == 1\ndef time_it(): pass\n"
    clone.write("benchmarks/steps.py", source)
    project = opened(clone, suite="benchmarks/steps.py")
    project.listed_on = "HEAD~", "HEAD"
    assert [case.name for case in catalog.load(project.suite)] == ["steps.time_it"]


TWICE = "def test_twice(benchmark): benchmark(int), benchmark(int)"


def test_the_gate_names_the_cause(clone, project):
    test = "from torchrl.work import step, new\ndef test_{0}(benchmark): benchmark({0})\n"
    clone.write("benchmarks/test_it.py", test.format("step") + test.format("new") + TWICE)
    arguments = "HEAD~", "--suite", clone.path / "benchmarks", "--quick"
    output, rows = gate(project, clone, *arguments, expect=1)
    slower, new = rows["test_it.test_step"], rows["test_it.test_new"]
    assert slower["verdict"] == "slower" and "TORCHRL_BENCH_SUITE=" in slower["reproduce"]
    assert {"spin", "step"} & {cause["name"] for cause in slower["causes"]["functions"]}
    assert "It starts a second timing" in output
    assert new["verdict"] == "skipped" and "torchrl.work.new is not in this commit" in output


AFFECTED = """
import os
from torchrl import work
class Cached:
    params = [1, 2, 3]
    def setup_cache(self): return work.step()
    def time_it(self, cache, _): work.spin(0.001 * cache)
def time_configured(): getattr(work, os.environ.get("NAME", "new"))()
"""


@pytest.mark.full
def test_affected_sees_setup_cache_and_trusts_no_earlier_trace(clone, project):
    clone.write("torchrl/work.py", WORK.format(0.003, 6) + "def new(): pass\n")
    clone.save("Returns more")
    clone.write("benchmarks/mine.py", AFFECTED)
    arguments = "HEAD~", "--suite", clone.path / "benchmarks", "--affected", "--quick"
    _, rows = gate(project, clone, *arguments, "--factor", "1.5", expect=1)
    assert {name: row["verdict"] for name, row in rows.items()} == {
        f"mine.Cached.time_it({size})": "slower" for size in (1, 2, 3)
    }
    project.variables["NAME"] = "step"
    _, rows = gate(project, clone, *arguments, "--factor", "1.5", "-b", "configured", expect=0)
    assert list(rows) == ["mine.time_configured"]


def test_asv_run_takes_a_suite(clone, project):
    clone.write("mine.py", "from torchrl.work import step\ndef track_step(): return step()\n")
    own = {"TORCHRL_REPO": clone.path, "TORCHRL_BENCH_SUITE": clone.path / "mine.py"}
    project.asv("run", "HEAD~2..HEAD", **own)
    results = [project.result(clone.commit(name), "results-other") for name in ("HEAD~", "HEAD")]
    assert list(map(figures, results)) == [{"mine.track_step": 1}, {"mine.track_step": 2}]


@pytest.mark.full
def test_run_keeps_each_suite_and_each_version_apart_and_bisect_works(clone, project):
    clone.write("train.py", "from torchrl.work import step\nstep()\n")
    own = "--repo", clone.path, "--script", clone.path / "train.py"
    project.bench("run", "HEAD~2..HEAD", "--quick", *own)
    (listed,) = project.root.glob("results-other/suites/train-*/*/benchmarks.json")
    assert set(json.loads(listed.read_text())) == {"train.py", "version"}
    assert not (project.root / "results").exists()
    clone.append("train.py", "# A comment\n")
    assert "has a figure" in project.bench("run", "HEAD~2..HEAD", "--quick", *own)
    clone.append("train.py", "step()\n")
    assert "has a figure" not in project.bench("run", "HEAD^!", "--quick", *own)
    other = "run", *own[:3], clone.path / "torchrl" / "work.py"
    assert "another suite" in project.bench(*other, TORCHRL_BENCH_RESULTS=listed.parent, expect=2)
    project.bench("publish", *own)
    assert clone.commit("HEAD")[:8] in project.bench("bisect", "HEAD~", "HEAD", *own)
