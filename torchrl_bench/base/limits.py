"""The cores, CPU time and memory that this process may use, as Linux reports them."""

import math
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .errors import BenchError

_ALIKE = 0.85
"""A core with this fraction of the top speed counts as fast. Cores of one kind differ a little."""


@dataclass(frozen=True)
class Limits:
    cores: tuple[tuple[int, ...], ...]
    """For each core of the fastest kind, the logical CPUs that this process may use."""
    quota: float = math.inf
    """The CPU seconds that the cgroup may use in a second."""
    memory: float = math.inf
    """The bytes that are still available."""


def check_linux() -> None:
    if sys.platform != "linux":
        raise BenchError(
            "Measuring needs Linux, whose scheduler tells how long a case waited for its core. "
            "Run this command in a Linux container or virtual machine."
        )


def read(root: Path = Path("/")) -> Limits:
    cores: dict[str, list[int]] = {}
    for cpu in _fastest(sorted(os.sched_getaffinity(0)), root):
        siblings = _text(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings or str(cpu), []).append(cpu)
    groups = list(_cgroups(root))
    available = 1024 * _field(root / "proc/meminfo", "MemAvailable:", math.inf)
    return Limits(
        tuple(map(tuple, cores.values())),
        min([math.inf, *map(_quota, groups)]),
        min([available, *map(_free_memory, groups)]),
    )


def _fastest(cpus: list[int], root: Path) -> list[int]:
    """Leaves out efficiency cores, so that a time does not depend on which core ran the case."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", _text(root / "sys/devices/cpu_atom/cpus"))
    slow = {cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)}
    cpus = [cpu for cpu in cpus if cpu not in slow] or cpus
    for name in "cpu_capacity", "cpufreq/cpuinfo_max_freq":
        speeds = [int(_text(root / f"sys/devices/system/cpu/cpu{cpu}/{name}") or 0) for cpu in cpus]
        cpus = [c for c, speed in zip(cpus, speeds, strict=True) if speed >= _ALIKE * max(speeds)]
    return cpus


def _cgroups(root: Path) -> Iterator[Path]:
    """The folders of this process's cgroups and of their ancestors, whose limits also apply."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        # A container sees its own cgroup at the top, whatever the name says.
        path = Path(name.lstrip("/"))
        for folder in path, *path.parents:
            yield root / "sys/fs/cgroup" / controllers / folder


def _quota(group: Path) -> float:
    version_1 = (_text(group / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
    quota, period = _text(group / "cpu.max").split() or version_1
    return int(quota) / int(period) if quota.isdigit() else math.inf


def _free_memory(group: Path) -> float:
    """The memory limit minus anonymous memory. The kernel drops cached files, so they are free."""
    limit = _text(group / "memory.max") or _text(group / "memory.limit_in_bytes")
    held = sum(_field(group / "memory.stat", name, 0) for name in ("anon", "total_rss"))
    return int(limit) - held if limit.isdigit() else math.inf


def _field(file: Path, name: str, default: float) -> float:
    match = re.search(rf"^{name} +(\d+)", _text(file), re.MULTILINE)
    return int(match[1]) if match else default


def _text(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:
        return ""
