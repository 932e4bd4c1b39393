"""From what Linux reports to the cores that cases get, on made-up machines."""

import math
import os
from dataclasses import replace
from types import SimpleNamespace

import pytest
from fake_packages import write

from torchrl_bench.base import limits, settings
from torchrl_bench.base.errors import BenchError
from torchrl_bench.base.limits import Limits
from torchrl_bench.measure.sides import process_pair
from torchrl_bench.measure.sides.cores import divide
from torchrl_bench.suite.catalog import Case

CASE = Case("x.time_y", (), 0, (), "1", "seconds", 1, False)
GB = 10**9


def machine(cores, threads=2, **options):
    return Limits(tuple(tuple(range(c, cores * threads, cores)) for c in range(cores)), **options)


@pytest.mark.parametrize(
    ("cgroup", "files", "quota", "memory"),
    [
        ("0::/", {}, math.inf, 64_000_000 * 1024),
        (
            "0::/job/step",
            {
                "job/step/cpu.max": "max 100000",
                "job/step/memory.max": "max",
                "job/cpu.max": "250000 100000",
                "job/memory.max": str(8 * GB),
                "job/memory.stat": f"anon {GB}\nfile {6 * GB}\ninactive_anon {GB}",
            },
            2.5,
            7 * GB,
        ),
        (
            "5:cpu,cpuacct:/docker/a:b\n4:memory:/docker/a:b\n1:name=systemd:/",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "300000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": str(4 * GB),
                "memory/memory.stat": f"total_cache {GB}\ntotal_rss {GB}\ntotal_rss_huge 1",
            },
            3,
            3 * GB,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1"}, math.inf, 64_000_000 * 1024),
    ],
    ids=["none", "v2", "v1 in a container", "v1 unlimited"],
)
def test_limits_come_from_the_topology_and_the_cgroups(
    tmp_path, monkeypatch, cgroup, files, quota, memory
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 4, 9})
    write(tmp_path / "proc", {"self/cgroup": cgroup, "meminfo": "MemAvailable:   64000000 kB"})
    write(tmp_path / "sys/fs/cgroup", files)
    siblings = {f"cpu{n}/topology/thread_siblings_list": f"{n % 4},{n % 4 + 4}" for n in range(8)}
    write(tmp_path / "sys/devices/system/cpu", siblings)
    assert limits.read(tmp_path) == Limits(((0, 4), (1,), (9,)), quota, memory)


@pytest.mark.parametrize(
    ("limited", "jobs", "at_once", "sets"),
    [
        (machine(1), None, 1, 1),
        (machine(2, 1), None, 2, 1),
        (machine(7), None, 7, 1),
        (machine(9), None, 9, 2),
        (machine(64), None, 16, 16),
        (machine(64, quota=2.5), None, 2, 1),
        (machine(64, quota=0.5), None, 1, 1),
        (machine(64, memory=7 * GB), None, 3, 3),
        (machine(64, memory=GB), None, 2, 2),
        (machine(64), 1, 1, 1),
        (machine(64, memory=GB), 40, 40, 16),
        (machine(2), 3, 3, 1),
        (machine(2), 50, 4, 1),
    ],
)
def test_jobs_follow_the_limits_and_share_no_core(limited, jobs, at_once, sets):
    cores = divide(limited, jobs)
    used = frozenset().union(*cores.single)
    assert len(used) == len(cores.single) == at_once
    busy = [core for core in limited.cores if used & set(core)]
    assert len(busy) == min(at_once, len(limited.cores)), "hyperthreads come last"
    assert len(cores.for_workers) == sets
    assert sorted(cpu for share in cores.for_workers for cpu in share) == sorted(cores.allowed)
    for share in cores.for_workers:
        assert sum(set(core) <= share for core in limited.cores) >= min(4, len(limited.cores))


def test_each_kind_of_case_has_its_places():
    cores, cuda = divide(machine(8, 1)), replace(CASE, params=("'cuda'",))
    assert len(cores.places(CASE)) == 8
    halves = ({0, 1, 2, 3}, {4, 5, 6, 7})
    assert cores.places(replace(CASE, multiprocess=True)) == halves
    assert cores.places(replace(CASE, concurrent=True)) == halves
    assert cores.places(cuda) == ({6, 7},)
    assert cores.places(replace(cuda, multiprocess=True)) == halves[:1]
    assert cores.undivided().places(replace(CASE, multiprocess=True)) == (set(range(8)),)


@pytest.mark.parametrize("text", ["0", "-1", "1.5", "all"])
def test_jobs_must_be_a_positive_whole_number(monkeypatch, text):
    monkeypatch.setenv("TORCHRL_BENCH_JOBS", "3")
    assert settings.current().jobs == 3
    monkeypatch.setenv("TORCHRL_BENCH_JOBS", text)
    with pytest.raises(BenchError, match="TORCHRL_BENCH_JOBS must be a whole number"):
        settings.current()


@pytest.mark.parametrize(
    ("running", "waiting", "expected"),
    [(1, 3, 3), (0, 0, 12), (4, 4, 12)],
    ids=["behind other programs", "asleep", "behind each other"],
)
def test_other_programs_do_not_shorten_a_long_run(monkeypatch, running, waiting, expected):
    both, now = process_pair.ProcessPair(CASE), [0]
    both.workers = {side: SimpleNamespace(pid=1) for side in process_pair.Side}
    monkeypatch.setattr(process_pair, "time", SimpleNamespace(monotonic=lambda: 12 * now[0]))
    monkeypatch.setattr(
        process_pair.Schedule, "read", lambda _: (1e9 * running * now[0], 1e9 * waiting * now[0])
    )
    elapsed, now[0] = both.unloaded_clock(), 1
    assert elapsed() == expected


@pytest.mark.parametrize(
    "files",
    [
        {"cpu_atom/cpus": "2-4,5"},
        {f"system/cpu/cpu{n}/cpu_capacity": str(400 if n > 1 else 1024 - n) for n in range(6)},
    ],
    ids=["Intel", "ARM"],
)
def test_efficiency_cores_are_left_out(tmp_path, monkeypatch, files):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)))
    write(tmp_path / "sys/devices", files)
    assert limits.read(tmp_path).cores == ((0,), (1,))


def test_cudas_two_cpus_are_two_cores_where_siblings_are_adjacent():
    places = divide(Limits(((0, 1), (2, 3), (4, 5)))).places(replace(CASE, params=("'cuda'",)))
    assert places == ({2, 4},)
