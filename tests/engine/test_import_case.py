"""The import's pairs and trace, which fork from a process that has imported only torch."""

import os
from contextlib import closing

import pytest
from fake_packages import write

from torchrl_bench.base import limits
from torchrl_bench.measure.pairs import pair
from torchrl_bench.measure.sides import import_timing, lanes
from torchrl_bench.measure.sides.cores import divide
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.suite import catalog
from torchrl_bench.worker.tracing import recording, trace_hook

PROGRAMS = """
class Import:
    def imported(self): return ["torchrl.envs"]
    def track_import_time(self): return 100
    track_import_time.unit = "seconds"
"""
NAP = "import time; time.sleep(0.2)\n"
WAITS = {
    "sleep": NAP,
    "thread": "import threading\nt = threading.Timer(0.2, int); t.start(); t.join()\n",
    "subprocess": "import subprocess; subprocess.run(['sleep', '0.2'])\n",
    "what the root has imported": "import gymnasium\n",
}


@pytest.fixture
def in_a_lane(project, checkout, shared_torch, tmp_path):
    """Runs a job on the checkout's last two commits, with a gymnasium that is slow to import."""
    write(project.root / "benchmarks", {"programs.py": PROGRAMS})
    write(tmp_path / "simulators", {"gymnasium.py": NAP})
    suite, variables = project.root / "benchmarks", {"PYTHONPATH": str(tmp_path / "simulators")}

    def run(job):
        builder, found = shared_torch.builder(checkout), []
        with closing(lanes.Lanes(suite, variables, divide(limits.read(), 1))) as both:
            both.subjects = {Side.BASE: builder.build("HEAD^"), Side.HEAD: builder.build("HEAD")}
            both.run(catalog.load(suite), lambda case, sides, _: found.append(job(case, sides)))
        return found[0]

    return run


def measure(case, sides):
    return pair.measure(case, sides, Side.BASE, 0, None)


def add(checkout, source):
    checkout.append("torchrl/envs/__init__.py", source)
    checkout.save("Add")


@pytest.mark.parametrize("wait", WAITS)
def test_whatever_the_import_waits_for_counts(checkout, in_a_lane, wait):
    add(checkout, WAITS[wait])
    found, stem = in_a_lane(lambda c, s: (measure(c, s), s[Side.HEAD].bare.stem.seconds))
    assert 0 < stem < found.values[Side.BASE] and 0.15 < found.values[Side.HEAD] < 100


def test_a_side_that_no_longer_imports_tensordict_does_not_pay_for_it(checkout, in_a_lane):
    checkout.write("torchrl/__init__.py", "import torch\n")
    checkout.save("Lazy")

    def has_tensordict(_, sides):
        asked = "'tensordict' in __import__('sys').modules"
        return [parent.call(eval, asked) for parent in import_timing.parents(sides).values()]

    assert in_a_lane(has_tensordict) == [False, False]


def test_an_import_that_fails_is_that_side_s_error(checkout, in_a_lane):
    add(checkout, "raise KeyError('broken')\n")
    found = in_a_lane(measure)
    assert list(found.values) == [Side.BASE] and "broken" in found.errors[Side.HEAD]


def test_outdated_bytecode_is_not_timed(checkout, in_a_lane):
    add(checkout, "ONLY_OF_THIS_BUILD = 1\n")

    def renews(case, sides):
        (file,) = (sides[Side.HEAD].subject.path / "torchrl/envs").glob("__pycache__/utils*")
        file.unlink()
        measure(case, sides)
        return file.exists()

    assert in_a_lane(renews)


def test_without_its_bare_process_the_benchmark_takes_its_own_figure(checkout, in_a_lane):
    add(checkout, "A = 1\n")

    def without(case, sides):
        import_timing.parents(sides)[Side.HEAD].kill()
        os.kill(sides[Side.HEAD].bare.process.pid, 9)
        return measure(case, sides)

    assert in_a_lane(without).values == dict.fromkeys(Side, 100)


def test_the_trace_has_the_lines_that_the_import_runs(checkout, in_a_lane):
    add(checkout, "A = 1\n")

    def trace(case, sides):
        head = sides[Side.HEAD]
        places = str(head.subject.path), str(head.host.suite), case.asv_id
        return import_timing.trace(
            case, sides, Side.HEAD, recording.Request(*places, False, [], {}, 1, 0)
        )

    assert in_a_lane(trace).lines[trace_hook.CALLS]["torchrl/envs/__init__.py"] >= {1, 2}


def test_both_sides_import_on_the_core_of_their_lane(checkout, in_a_lane, tmp_path):
    log = tmp_path / "cores"
    for _ in Side:
        add(checkout, f"import os; print(os.sched_getaffinity(0), file=open({str(log)!r}, 'a'))\n")

    def job(case, sides):
        log.write_text("")
        measure(case, sides)
        return os.sched_getaffinity(0)

    cores = in_a_lane(job)
    assert len(cores) == 1 and set(log.read_text().splitlines()) == {str(cores)}
