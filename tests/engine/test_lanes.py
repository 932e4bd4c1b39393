"""The lanes, with real processes and a job that only looks where it runs."""

import itertools
import os
import threading
from contextlib import closing
from dataclasses import dataclass, replace

import psutil
import pytest
from conftest import alive, change

from torchrl_bench.base import limits
from torchrl_bench.measure.sides import lanes
from torchrl_bench.measure.sides.cores import Cores, divide
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.process.launcher import EarlyRoot, Host
from torchrl_bench.process.processes import ProcessFailure
from torchrl_bench.suite.catalog import Case

CORES = os.sched_getaffinity(0)
CASES = [Case("x.time_y", (), index, (), "1", "seconds", 1, False) for index in range(30)]
two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")


@dataclass(frozen=True)
class Visit:
    case: Case
    first: Side
    template: int
    """The process id of the lane's base template."""
    cores: frozenset
    """Those that a worker may use."""


@pytest.fixture
def start(project, checkout, shared_torch):
    """Starts lanes on the checkout's last two commits."""
    started = []

    def start(cores=None):
        cores = cores or divide(limits.read(), 2).undivided()
        builder = shared_torch.builder(checkout)
        started.append(lanes.Lanes(project.root / "benchmarks", {}, cores))
        started[-1].subjects = {Side.BASE: builder.build("HEAD^"), Side.HEAD: builder.build("HEAD")}
        return started[-1]

    change(checkout)
    yield start
    for both in started:
        both.close()


def visits(both, cases, repeats=2):
    seen = []

    def job(case, sides, first):
        with sides[first].worker(cuda=False) as worker:
            cores = frozenset(os.sched_getaffinity(worker.pid))
        seen.append(Visit(case, first, sides[Side.BASE].template.pid, cores))

    both.run(cases, job, repeats)
    return seen


def by_lane(seen):
    return [[v for v in seen if v.template == pid] for pid in {v.template for v in seen}]


@two_cores
def test_the_lanes_mirror_each_other_on_cores_of_their_own(start):
    both = start()
    both.reload()
    one, other = by_lane(visits(both, CASES))
    assert {one[0].case, other[0].case} == {CASES[0], CASES[-1]}
    assert {v.case: v.first for v in one} == {v.case: v.first.other for v in other}
    assert len(one) == len(other) == len(CASES)
    assert {v.first for v in one} == set(Side), "a coin decides for each case"
    cores = [{v.cores for v in lane} for lane in (one, other)]
    assert cores[0] != cores[1]
    assert all(len(used) == 1 for (used,) in cores)

    assert sorted(v.case.index for v in visits(both, CASES, 1)) == list(range(30))


@pytest.mark.parametrize("kind", ["multiprocess", "concurrent"])
def test_a_case_with_workers_gets_its_set_of_cores_when_the_others_are_done(start, kind):
    both, wide = start(), replace(CASES[0], **{kind: True})
    both.reload()
    seen = visits(both, [*CASES[1:3], wide])
    assert [(v.case, v.cores) for v in seen[4:]] == [(wide, CORES)] * 2
    assert {v.first for v in seen[4:]} == set(Side)
    assert os.sched_getaffinity(0) == CORES
    assert all(len(v.cores) == 1 for v in visits(both, CASES[:1]))


def test_many_lanes_share_the_cases_and_no_lane_takes_one_twice(start):
    cpus = tuple(frozenset([sorted(CORES)[index % len(CORES)]]) for index in range(5))
    earlier = len(psutil.Process().children())
    many = start(Cores(frozenset(CORES), cpus, (frozenset(CORES),) * 2, frozenset(CORES)))
    wide = replace(CASES[0], multiprocess=True)
    assert [many.room_for(cases) for cases in (CASES[:1], CASES[:2], CASES, [wide])] == [4, 2, 0, 2]
    many.reload(2)
    assert len(psutil.Process().children()) - earlier == 2, "idle lanes start nothing"
    for cases, repeats, lanes_used in (CASES[:1], 4, 4), (CASES, 2, 5):
        seen = visits(many, cases, repeats)
        assert len(by_lane(seen)) == lanes_used
        for case in cases:
            own = [visit for visit in seen if visit.case == case]
            assert len(by_lane(own)) == len(own) == repeats
            assert sum(visit.first is Side.HEAD for visit in own) == repeats / 2
    both_there = threading.Barrier(2)
    many.run([wide], lambda *_: both_there.wait(30), 2)


def test_on_one_core_the_lanes_take_turns(start):
    both = start(divide(limits.Limits(((min(CORES),),))))
    both.reload()
    seen = visits(both, CASES[:3])
    assert {v.cores for v in seen} == {frozenset([min(CORES)])}
    assert seen[0].template == seen[2].template != seen[3].template == seen[5].template


def test_each_side_has_its_own_code_and_a_reload_imports_it_afresh(start):
    both, changed = start(), set()

    def job(case, sides, first):
        for side, launcher in sides.items():
            probe = "hasattr(__import__('torchrl._utils')._utils, 'CHANGED')"
            with launcher.worker(cuda=False) as worker:
                changed.add((side, worker.call_named("builtins.eval", probe, {})))

    both.reload()
    both.run(CASES[:1], job, 2)
    assert changed == {(Side.BASE, False), (Side.HEAD, True)}
    before = {v.template for v in visits(both, CASES[:1])}
    assert {v.template for v in visits(both, CASES[:1])} == before, "only a round imports again"
    roots = {psutil.Process(pid).ppid() for pid in before}
    both.reload()
    after = {v.template for v in visits(both, CASES[:1])}
    assert len(after) == len(roots) == 2 and not any(map(alive, before))
    assert {psutil.Process(pid).ppid() for pid in after} == roots, "torch is imported once"


@pytest.mark.parametrize("same", [True, False])
def test_sides_share_tensordict_only_if_their_packages_are_the_same(start, same):
    both, seen = start(), {}
    if not same:
        both.subjects[Side.HEAD] = replace(both.subjects[Side.HEAD], tensordict="another")
    probe = (
        "[__import__(name).__file__ for name in ('tensordict', 'torchrl')], "
        "__import__('sys').path, __import__('os').environ['PYTHONPATH']"
    )

    def job(case, sides, first):
        for side, launcher in sides.items():
            with launcher.worker(cuda=False) as worker:
                seen[side] = worker.call_named("builtins.eval", probe, {})

    both.run(CASES[:1], job)
    folders = {side: str(subject.path) for side, subject in both.subjects.items()}
    for side, ((tensordict, torchrl), path, variable) in seen.items():
        assert tensordict.startswith(folders[Side.BASE if same else side])
        assert torchrl.startswith(folders[side]) and variable == folders[side]
        assert folders[side.other] not in path


def test_a_round_outlives_the_process_that_had_imported_tensordict(start):
    both = start()
    both.reload()
    for visit in visits(both, CASES[:1]):
        psutil.Process(visit.template).parent().kill()
    both.reload()
    assert len(visits(both, CASES[:1])) == 2


def test_the_definitions_get_only_a_root_with_the_usual_seed_and_no_compiler(start):
    both = start()
    runtime = both.subjects[Side.HEAD].runtime
    assert both.lend_root(runtime).call(os.getenv, "PYTHONHASHSEED") == "0"
    both.expect([replace(CASES[0], benchmark="time_compiled")])
    assert not both.lend_root(runtime)
    restarted = start()
    restarted.reload(new_hash_seed=True)
    assert not restarted.lend_root(runtime)


def test_an_early_root_serves_one_lane_or_is_ended(start, project):
    subjects, suite = start().subjects, project.root / "benchmarks"
    host = Host(subjects[Side.HEAD].runtime, suite, {})
    used, unused = EarlyRoot(host), EarlyRoot(host)
    pids = used.root.pid, unused.root.pid
    with closing(lanes.Lanes(suite, {}, divide(limits.read(), 2), used)) as both:
        both.subjects = subjects
        assert both.lend_root(host.runtime).pid == pids[0]
        used.close()
        unused.close()
        assert list(map(alive, pids)) == [True, False]
    assert not alive(pids[0])


def test_sides_with_different_runtimes_get_new_roots_in_each_round(start, tmp_path):
    both, head = start(), Side.HEAD
    twin = tmp_path / "twin"
    twin.symlink_to(both.subjects[head].runtime.path)
    runtime = replace(both.subjects[head].runtime, path=twin)
    both.subjects[head] = replace(both.subjects[head], runtime=runtime)
    roots = set()

    def job(case, sides, first):
        roots.update(psutil.Process(side.template.pid).ppid() for side in sides.values())

    for _ in range(2):
        both.reload()
        both.run(CASES[:1], job, 2)
    assert len(roots) == 8, "two sides, two pairs, two rounds"


def test_an_import_that_fails_once_is_tried_again(start, checkout, tmp_path):
    tried = tmp_path / "tried"
    source = f"import os\nif not os.path.exists({str(tried)!r}): os.mkdir({str(tried)!r}); 1 / 0\n"
    checkout.append("torchrl/__init__.py", source)
    checkout.save("Fails once")
    both = start()
    both.reload()
    assert tried.exists() and both.versions.keys() == set(Side)


def test_an_import_that_always_fails_names_its_side(start, checkout):
    checkout.append("torchrl/__init__.py", "raise ImportError('on purpose')\n")
    checkout.save("Fails")
    with pytest.raises(lanes.ImportFailure, match="on purpose") as caught:
        start().reload()
    assert list(caught.value.errors) == [Side.HEAD]


def test_a_job_s_error_arrives_and_closing_leaves_no_process(start):
    earlier = set(psutil.Process().children(recursive=True))
    both = start()
    both.reload()
    ours = set(psutil.Process().children(recursive=True)) - earlier
    with pytest.raises(ZeroDivisionError):
        both.run(CASES, lambda *_: 1 / 0)
    both.close()
    assert len(ours) == 10 and not any(alive(process.pid) for process in ours)


@two_cores
def test_one_case_does_not_wait_for_the_second_lane(start, monkeypatch):
    both, load, done = start(), lanes._Lane.load, threading.Event()

    def held_back(lane, *arguments, **options):
        assert not lane.mirrored or done.wait(60)
        load(lane, *arguments, **options)

    monkeypatch.setattr(lanes._Lane, "load", held_back)
    both.start_loading()
    assert len(visits(both, CASES[:1], 1)) == 1
    done.set()
    assert len(by_lane(visits(both, CASES[:1]))) == 2


def test_neighbours_import_in_opposite_orders_also_if_one_loaded_first(start, monkeypatch):
    tosses = itertools.cycle([True, True, True, False, False, False, False])
    monkeypatch.setattr(lanes, "_toss", lambda: next(tosses))
    both, orders = start(), []
    visits(both, CASES[:1], 1)
    for _ in range(3):
        both.reload()
        orders.clear()
        both.run(CASES[:1], lambda _, sides, __: orders.append(next(iter(sides))), 2)
        assert set(orders) == set(Side)


def test_closing_while_a_root_starts_imports_no_subject(start, checkout, tmp_path, monkeypatch):
    root, begun = lanes._Lane.root, threading.Event()

    def slow_root(lane, runtime):
        begun.set()
        lane.stopping.wait(60)
        return root(lane, runtime)

    monkeypatch.setattr(lanes._Lane, "root", slow_root)
    checkout.append("torchrl/__init__.py", f"open({str(tmp_path / 'imported')!r}, 'w')\n")
    checkout.save("Leave a mark")
    both = start()
    both.start_loading()
    assert begun.wait(60)
    both.close()
    assert not (tmp_path / "imported").exists()


def test_a_root_that_is_killed_is_reported_as_that(start):
    both = start()
    root = both.lend_root(both.subjects[Side.HEAD].runtime)
    with pytest.raises(ProcessFailure, match=r"signal 9.*ran out of memory"):
        root.call(os.kill, root.pid, 9)
