"""Each form of a user's benchmark gives the right figure, or is refused by name."""

import os
import subprocess
import sys
import textwrap

import pytest
from conftest import figures, gate
from fake_packages import Venv, write
from own_suites import measuring, opened

from torchrl_bench.base import paths
from torchrl_bench.environments import lending
from torchrl_bench.measure.pairs import hidden
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.suite import catalog
from torchrl_bench.worker.isolation import copying

CALLS = """
import itertools, os
class UsesUp:
    version = "mine"
    def setup(self): self.items = [0]
    def time_pop(self): self.items.pop()
class UsesUpInBatches(UsesUp): number = 5
class Batched:
    version = "mine"
    def time_it(self): assert os.environ["ASV"] == "true"
class FromAFile:
    def setup_cache(self): open("numbers", "w").write("1 2 3")
    def setup(self): self.numbers = open("numbers").read().split()
    def track_count(self): return len(self.numbers)
class Clocked:
    timer = itertools.count(step=7).__next__
    def time_it(self): pass
class Warmed:
    warmup_time, calls, now = 0.05, 0, 0
    def timer(self): return self.now
    def time_it(self):
        self.calls += 1
        self.now += 100 if self.calls < 5 else 1
class Typed:
    type = "peakmemory"
    def track_it(self): return 3
"""


def test_set_ups_caches_timers_and_warm_ups_follow_asv(clone):
    clone.write("mine.py", CALLS)
    with measuring(clone, suite="mine.py") as (cases, take):
        found = {name.removeprefix("mine."): take(name) for name in cases}
    assert [pair.errors for pair in found.values() if pair.errors or not pair.ratio] == []
    assert found["UsesUp.time_pop"].calls > 1
    exact = "FromAFile.track_count", "Clocked.time_it", "Warmed.time_it", "Typed.track_it"
    assert [found[name].values[Side.HEAD] for name in exact] == [3, 7, 1, 3]
    assert cases["mine.Batched.time_it"].version == "mine" != cases["mine.UsesUp.time_pop"].version


PEAKS = """
import multiprocessing, subprocess, sys, time
from torchrl.work import step
SIZE = 40_000_000 * step()
len(b"x" * 150_000_000)
CODE = f"import time; kept = b'x' * {SIZE}; time.sleep(0.2)"
def hold(): exec(CODE)
def run(method, count=1):
    workers = [multiprocessing.get_context(method).Process(target=hold) for _ in range(count)]
    for worker in workers: worker.start()
    for worker in workers: worker.join()
def peakmem_after_a_spike(): b"x" * SIZE
def peakmem_fork(): run("fork")
def peakmem_in_turn(): run("fork"), run("fork")
def peakmem_together(): run("fork", 2)
def peakmem_program(): subprocess.run([sys.executable, "-c", CODE])
def peakmem_orphan():
    subprocess.run(["sh", "-c", 'sleep 0.1 && "$0" -c "$1" &', sys.executable, CODE], stdout=-1)
def time_fork(): run("fork")
def mem_nested(): return {"outer": [[b"x" * SIZE] * 3]}
"""


def test_a_peak_starts_anew_and_has_each_worker_however_it_was_started(clone):
    clone.write("mine.py", PEAKS)
    with measuring(clone, suite="mine.py") as (cases, take):
        for name in cases:
            found = take(name)
            base, head = (found.hidden.get(hidden.PEAK.name, found.values)[side] for side in Side)
            size = 80e6 if "together" in name else 40e6
            assert head - base == pytest.approx(size, rel=0.15), name
            assert 0.85 * size < base < size + 20e6, name


TESTS = """
import itertools, os, pytest
from pytest_benchmark import plugin
from torchrl.work import step

def order(values): return values[::-1] if step() == 2 else values
CLOCK = [0]
def passes(seconds): CLOCK[0] += seconds
clocked = pytest.mark.benchmark(timer=lambda: CLOCK[0])

@clocked
@pytest.mark.parametrize("model", order([("small", 1), ("large", 5)]))
def test_by_position(benchmark, model): benchmark(passes, model[1])

@clocked
@pytest.mark.parametrize("keys", [{"a", "b"}], ids=lambda keys: "+".join(order(sorted(keys))))
def test_spelt_out(benchmark, keys): benchmark(passes, 3)

@clocked
def test_one_round(benchmark):
    left = [1, 1, 1, 9]
    benchmark.pedantic(lambda: passes(left.pop()))

@pytest.fixture
def another(request): yield from plugin.benchmark.__wrapped__(request)
def test_two_fixtures(benchmark, another): benchmark(int), another(int)
def test_twice(benchmark): benchmark.pedantic(int, rounds=2), benchmark.pedantic(int, rounds=2)

class TestOwnFixture:
    @pytest.fixture
    def benchmark(self): return lambda call: call()
    def test_it(self, benchmark): benchmark(int)
"""


def test_a_tests_point_is_found_by_value_and_no_timing_is_lost_in_silence(clone):
    clone.write("test_mine.py", TESTS)
    with measuring(clone, suite="test_mine.py") as (cases, take):
        found = list(map(take, cases))
    assert [list(pair.values.values()) for pair in found[:4]] == [[n, n] for n in (5, 1, 3, 9)]
    two, twice, own = (pair.errors[Side.HEAD] for pair in found[4:])
    assert "second timing, at" in two and "test_mine.py:27" in twice
    assert "test_mine.py hides that of pytest-benchmark" in own


REFUSED = """
from torchrl.work import step
def test_plain(benchmark): benchmark(int)
def test_twice(benchmark): benchmark(int), benchmark(step)
"""


def test_a_test_that_cannot_be_timed_withholds_the_pass_though_its_trace_ends_early(clone, project):
    clone.write("test_mine.py", REFUSED)
    own = "--suite", clone.path / "test_mine.py"
    output, rows = gate(project, clone, "HEAD~", *own, "--quick", "--affected", expect=2)
    assert rows["test_mine.test_twice"]["verdict"] == "failing"
    assert "cannot be timed as they are written" in " ".join(output.split())


ROUNDS = """
import pytest
ROUNDS, ONE = 5, 1
def test_cut_plain(benchmark): benchmark.pedantic(int)
def test_cut_named(benchmark): benchmark.pedantic(int, rounds=ONE, setup=None)
def test_kept_named(benchmark): benchmark.pedantic(int, rounds = ROUNDS)
def test_kept_iterations(benchmark): benchmark.pedantic(int, iterations=10)
def test_kept_warm(benchmark): benchmark.pedantic(int, warmup_rounds=1)
def test_kept_teardown(benchmark): benchmark.pedantic(int, teardown=int)
@pytest.mark.parametrize("rounds", [3])
def test_kept_parameter(benchmark, rounds): benchmark.pedantic(int, rounds=rounds)
"""


def test_only_a_single_round_starts_a_tests_history_again(clone):
    clone.write("test_mine.py", ROUNDS)
    cases = catalog.load(opened(clone, suite="test_mine.py").suite)
    assert [case.version.endswith("+2") for case in cases] == [True] * 2 + [False] * 5


def test_an_option_that_clashes_is_named_without_a_traceback(clone, project):
    option = "def pytest_addoption(parser): parser.addoption('--benchmark-only')"
    write(clone.path / "mine", {"conftest.py": option, "test_a.py": "def test_a(benchmark): 0"})
    options = "--repo", clone.path, "--suite", clone.path / "mine"
    output = project.bench("time", *options, expect=2)
    assert "--benchmark-only" in output and "rename" in output and "Traceback" not in output


SIGNED = """
from torchrl.work import step
unit = "seconds"
def track_from_zero(): return [0, 0.5][step() - 1]
def track_across_zero(): return [-0.1, 0.5][step() - 1]
def track_further_below(): return [-0.1, -0.4][step() - 1]
"""


def test_a_figure_below_zero_has_a_direction_and_no_ratio_and_is_stored_as_it_is(clone, project):
    clone.write("mine.py", SIGNED)
    own = {"TORCHRL_REPO": str(clone.path), "TORCHRL_BENCH_SUITE": str(clone.path / "mine.py")}
    project.variables |= own
    output, rows = gate(project, clone, "HEAD~", "--quick", expect=1)
    assert [row["verdict"] for row in rows.values()] == ["slower", "slower", "faster"]
    assert not any(row.get("ratio") for row in rows.values()) and "times as" not in output
    project.bench("run", "HEAD~2..HEAD", "--quick")
    for name, stored in ("HEAD~", [-0.1, -0.1, 0]), ("HEAD", [-0.4, 0.5, 0.5]):
        found = figures(project.result(clone.commit(name), "results-other"))
        assert sorted(found.values()) == pytest.approx(stored)
    assert "Traceback" not in project.bench("show") + project.bench("publish")


def in_worker(python, code, *arguments):
    variables = os.environ | {"PYTHONPATH": str(paths.PROJECT)}
    command = [python, "-B", "-c", textwrap.dedent(code), *arguments]
    subprocess.run(command, env=variables, check=True)


def test_the_lent_pytest_runs_beside_an_old_pluggy_and_needs_no_compiled_module(tmp_path):
    venv, lent = Venv(tmp_path / "venv"), tmp_path / "lent"
    venv.install("pluggy", "1.0.0")
    (venv.site / "packaging").symlink_to(sys.modules["packaging"].__path__[0])
    lending.lend("pytest", lent)
    write(tmp_path, {"tests/test_a.py": "def test_a(): import tomli; assert tomli.loads('a = 1')"})
    code = """
        import sys
        from torchrl_bench.worker.kinds.borrowing import borrow
        borrow(sys.argv[1])
        import pytest
        sys.exit(pytest.main([sys.argv[2], "-p", "pytest_benchmark.plugin"]))
    """
    in_worker(venv.python, code, lent, tmp_path / "tests")


def test_files_move_across_folders_under_the_first_landlock(tmp_path):
    """A later kernel forbids such moves too, if its rules are those of the first version."""
    try:
        copying._landlock_version()
    except OSError:
        pytest.skip("This kernel has no Landlock")
    files = {f"cache/new/{name}": name for name in ("a", "b", "c", "folder/d")}
    write(tmp_path, files | {"mine/model": "mine"})
    code = """
        import os, pathlib, subprocess, sys, tempfile, pytest
        from torchrl_bench.worker.isolation import copying
        os.chdir(root := pathlib.Path(sys.argv[1]))
        tempfile.tempdir = str(root / "cache")
        copying._landlock_version = lambda: 1
        assert copying.forbid_writing([root / "mine"], [])
        os.replace("cache/new/a", "cache/a")
        os.link("cache/new/b", "cache/b")
        pathlib.Path("cache/new/folder").rename("cache/folder")
        move = "import os; os.rename('cache/new/c', 'cache/c')"
        subprocess.run([sys.executable, "-c", move], check=True)
        pytest.raises(PermissionError, os.replace, "cache/a", "mine/model")
    """
    in_worker(sys.executable, code, tmp_path)
    assert all((tmp_path / "cache" / name).read_text() == name for name in files.values())
    assert [file.name for file in (tmp_path / "cache" / "new").iterdir()] == ["b"]
