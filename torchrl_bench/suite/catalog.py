"""Every case of the suite, and the profiles it belongs to."""

import functools
import itertools
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from ..base import paths, shell, store
from ..base.compat import StrEnum
from ..base.errors import BenchError, did_you_mean
from ..base.settings import PROFILES
from . import kinds

_MEASURES = ("time", "peakmem", "mem", "track", "timeraw")
_CUDA = re.compile(r"'cuda(:\d+)?'|device\(type='cuda'.*")
_LIFE_CYCLES = ("envs_lifecycle", "collectors_lifecycle", "replay_lifecycle")
_GROWTH_FACTOR = 1.5
"""The factor for a count at a second size. A smaller change is seldom a change in how the work
grows, and a timing shows it."""
_KEPT = TypeAdapter(dict[str, str])
OWN_SUITE = "own-suite.json"
"""The name of the manifest of a user's own suite. project/own_suite.py writes it."""


class Judged(StrEnum):
    """What the gate does with a case's figure."""

    SAMPLED = "sampled"
    EXACT = "exact"
    """The figure is the same in every process, so one pair within the factor settles it."""
    LIMIT = "limit"
    """As EXACT, for a count that should be zero."""
    EVIDENCE = "evidence"
    """The figure is shown as evidence beside the verdicts on its workload."""


class Axis(NamedTuple):
    """A way in which a workload's input can grow, such as its batch."""

    name: str
    own: int
    """The size at which the suite runs it."""
    real: int
    """The size that users reach."""


@dataclass(frozen=True)
class Case:
    """One benchmark method at one point of its grid."""

    benchmark: str
    params: tuple[str, ...]
    """The `repr` of each parameter's value, as asv stores it."""
    index: int
    """The position in asv's product of the parameters."""
    profiles: tuple[str, ...]
    version: str
    unit: str
    timeout: float
    multiprocess: bool
    judged: Judged = Judged.SAMPLED
    floor: float = 0
    """A figure below this value is raised to it before a ratio is taken."""
    follows_timing: bool = False
    """Whether it is a count that exists only where its workload is timed in a single process."""
    is_second_size: bool = False
    """Whether it is a count for the history, whose last parameter enlarges one axis of a timing."""
    concurrent: bool = False
    """Set by the engine, once it has seen the case work on other threads or in children."""
    takes_cpu_time: bool = field(default=False, compare=False)
    """Set by the engine when the case's pairs also take its CPU time: see with_workers.py."""
    spins: bool = field(default=False, compare=False)
    """Set by the engine, for a case that may spin until a deadline: see busy_waits.py."""
    kind: kinds.BenchmarkKind = kinds.WORKLOAD
    may_use_gpu: bool = field(default=False, compare=False)
    """True for a user's case on a machine with a GPU, until the engine has seen it use no GPU."""
    rate: str = field(default="", compare=False)
    """The unit of a rate, such as "frames/s". Figures hold the inverse, such as seconds a frame."""
    throughput: tuple[float, str] | None = field(default=None, compare=False)
    """The work of one timed call, such as (100, "frames")."""
    rival: str = ""
    """To compare two variants: the `asv_id` of the case that base runs in place of this one."""
    own_factor: float | None = field(default=None, compare=False)
    factor_reason: str = field(default="", compare=False)
    """The reason that torchrl-bench.toml gives for `own_factor`."""
    accepted_ratio: float = field(default=1, compare=False)
    """The part of `own_factor` that is an accepted slowdown, and so no room for noise."""
    axes: tuple[Axis, ...] = field(default=(), compare=False)
    size: tuple[tuple[str, int], ...] = ()
    """An (axis, size) pair for each axis on which the case runs at other than its own size."""

    def at(self, axis: str, size: int) -> "Case":
        """The same case with one axis at another size. Its stated throughput is dropped."""
        return replace(self, size=tuple((dict(self.size) | {axis: size}).items()), throughput=None)

    @property
    def at_own_size(self) -> "Case":
        return replace(self, size=())

    def factor(self, default: float) -> float:
        """The ratio beyond which a change counts: the case's own factor, or else `default`."""
        return self.own_factor or default

    def as_given(self, value: float | None) -> float | None:
        """A figure in the benchmark's own unit."""
        return 1 / value if self.rate and value else value

    @property
    def method(self) -> str:
        return self.benchmark.rpartition(".")[2]

    @property
    def workload(self) -> tuple[str, ...]:
        """The class and the point of its grid. A user's case is a workload by itself."""
        owner = self.benchmark.rpartition(".")[0] if self.kind.shares_workload else self.benchmark
        return owner, *self.params, *self._sizes

    @property
    def timed_workload(self) -> tuple[str, ...] | None:
        """For a count, the workload whose timing runs the same code."""
        if self.is_second_size:
            return self.workload[:-1]
        return self.workload if self.follows_timing else None

    @property
    def family(self) -> str:
        return self.benchmark.partition(".")[0].partition("_")[0]

    @property
    def name(self) -> str:
        name = case_name(self.benchmark, self.params)
        return f"{name} at {', '.join(self._sizes)}" if self.size else name

    @property
    def name_along_axes(self) -> str:
        """The name with its resized axes but not their sizes, which depend on the machine."""
        return " along ".join([self.at_own_size.name, *sorted(dict(self.size))])

    @property
    def _sizes(self) -> list[str]:
        return [f"{axis}={size}" for axis, size in self.size]

    @property
    def asv_id(self) -> str:
        plain = f"{self.benchmark}-{self.index}" if self.params else self.benchmark
        return "\t".join([plain, *self._sizes])

    @property
    def measure(self) -> str:
        return _measure(self.benchmark)

    @property
    def cuda(self) -> bool:
        return self.may_use_gpu or any(map(_CUDA.fullmatch, self.params))

    @property
    def is_growth(self) -> bool:
        """Whether its figure is a leak: what each call leaves behind."""
        return self.method == "track_growth_per_iteration"

    @property
    def is_timed(self) -> bool:
        """Whether its figure is a sampled time, as that of a timing or of the import is."""
        return self.judged is Judged.SAMPLED and self.unit == "seconds"

    @property
    def times_itself(self) -> bool:
        """Whether its figure may come from the user's own clock, which counts waits for a core."""
        return self.measure == "track" and not self.kind.shares_workload and self.unit != "bytes"

    @property
    def is_life_cycle(self) -> bool:
        """Whether it times a call such as saving, seeding or shutting down."""
        return self.benchmark.partition(".")[0] in _LIFE_CYCLES and self.measure == "time"

    @property
    def needs_whole_machine(self) -> bool:
        return self.multiprocess or self.concurrent or self.cuda

    @property
    def compiles(self) -> bool:
        return bool(re.search(r"(?<![a-z])(?<!not_)compiled", self.name))


def case_name(benchmark: str, params: Sequence[str]) -> str:
    return f"{benchmark}({', '.join(params)})" if params else benchmark


def split_size(name: str) -> tuple[str, tuple[tuple[str, int], ...]]:
    """Splits `x.time_y('cpu') at length=4096` into the case's plain name and its `size`."""
    if not (found := re.fullmatch(r"(.+) at (\w+=\d{1,12}(?:, ?\w+=\d{1,12})*)", name, re.DOTALL)):
        return name, ()
    return found[1], tuple((axis, int(n)) for axis, n in re.findall(r"(\w+)=(\d+)", found[2]))


@functools.cache
def _measure(benchmark: str) -> str:
    """asv's kind of benchmark, from a name like `peakmem_x`. Tests and scripts are timings."""
    method = benchmark.rpartition(".")[2] * ("::" not in benchmark)
    kind = re.match(r"((?i:time|timeraw|peakmem|mem|track))[A-Z_]", method)
    return kind[1].lower() if kind else "time"


def digest(suite: Path) -> str:
    """A key for the suite's sources, or for the manifest of a user's suite."""
    return store.digest(suite.parent, [suite, *suite.rglob("*.py")])


@functools.cache
def _listing(suite: Path) -> list[dict[str, Any]]:
    if suite.name == OWN_SUITE:
        return list(json.loads(suite.read_text())["listing"])
    # Listing takes a second, so the result is cached until a file or variable that it read changes.
    lister, file = paths.STANDALONE / "list_cases.py", paths.cache("listing")
    own = (path for path in suite.rglob("*") if path.suffix != ".pyc")
    makers = str(suite), store.digest(suite, own), sys.executable, lister.read_text()

    def key(names: list[str]) -> str:
        now = shell.clean_environment().items()
        read = {n: v for n, v in now if n in names or "=" in names or n.startswith("PYTHON")}
        return store.key(*makers, read)

    for kept_for, kept in (store.load(file, _KEPT) or {}).items():
        with suppress(OSError, ValueError):
            found, files, names = json.loads(kept)
            unchanged = (Path(path).stat().st_ctime_ns == then for path, then in files.items())
            if kept_for == key(names) and all(unchanged):
                return list(found)
    listed = shell.run(
        *shell.python_script(sys.executable, lister),
        suite,
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        failure=f"The suite in {suite} does not import. Module level may only declare things: "
        "move work into `build` or `setup`. With --suite, it may use torch and TorchRL too.",
    )
    found, _, names = json.loads(listed)
    with suppress(OSError):
        store.save(file, _KEPT, {key(names): listed.decode()})
    return list(found)


@functools.cache
def load(suite: Path) -> tuple[Case, ...]:
    """The cases that appear in listings and results."""
    return tuple(c for c in with_every_count(suite) if "gate" in c.profiles or not c.follows_timing)


@functools.cache
def with_every_count(suite: Path) -> tuple[Case, ...]:
    """All cases, with the counts that are only shown beside timings outside the gate profile."""
    entries = [
        {**entry["asv"], **entry["gating"], "points": entry["points"]} for entry in _listing(suite)
    ]
    cases = [case for entry in entries for case in _cases(entry)]
    timings = [case for case in cases if case.measure == "time" and not case.multiprocess]
    gated = {case.workload for case in timings if "gate" in case.profiles}
    counted = {case.workload: PROFILES[1 if case.workload in gated else 2 :] for case in timings}

    def exists(case: Case) -> bool:
        if case.is_second_size:
            # A GPU would give the same counts.
            return case.timed_workload in gated and "gate" in case.profiles and not case.cuda
        return case.workload in counted or not case.follows_timing

    return tuple(
        replace(case, profiles=counted[case.workload]) if case.follows_timing else case
        for case in filter(exists, cases)
    )


def as_asv_discovers(suite: Path) -> list[dict[str, Any]]:
    """The benchmarks in asv's format, without those that have no case and so no graph."""
    used = {case.benchmark for case in load(suite)}
    return [entry["asv"] for entry in _listing(suite) if entry["asv"]["name"] in used]


def distinct_work(cases: Sequence[Case]) -> list[Case]:
    """Leaves out each count whose timing is among `cases`, since both run the same code."""
    timed = {case.workload for case in cases if case.measure == "time"}
    return [case for case in cases if case.timed_workload not in timed]


def unsampled_by_workload(cases: Iterable[Case]) -> dict[tuple[str, ...], list[Case]]:
    """The cases that need no sampling, grouped by workload: one process takes each group."""
    groups: dict[tuple[str, ...], list[Case]] = {}
    for case in cases:
        if case.judged is not Judged.SAMPLED:
            groups.setdefault(case.workload, []).append(case)
    return groups


def _cases(benchmark: dict[str, Any]) -> Iterator[Case]:
    _check_points(benchmark)
    measure = _measure(benchmark["name"])
    kind = kinds.FUNCTION if benchmark.get("is_users") else kinds.WORKLOAD
    if measure == "timeraw" or benchmark["name"].endswith(".py"):
        kind = kinds.PROGRAM
    elif kind is kinds.WORKLOAD and benchmark["name"] == "programs.Import.track_import_time":
        kind = kinds.IMPORT
    is_second_size = (
        benchmark["name"].endswith("_at_size") and "second_size" in benchmark["param_names"]
    )
    for index, params in enumerate(itertools.product(*benchmark["params"])):
        values = dict(zip(benchmark["param_names"], params, strict=True), measure=repr(measure))
        marks = {
            mark
            for mark, points in benchmark["points"].items()
            if any(all(values[axis] in point[axis] for axis in point) for point in points)
        }
        if "invalid" in marks:
            continue
        smallest = 0 if "quick" in marks and measure == "time" else 1 if "gate" in marks else 2
        yield Case(
            benchmark=benchmark["name"],
            params=params,
            index=index,
            profiles=PROFILES[smallest:],
            version=benchmark["version"],
            unit=benchmark["unit"],
            timeout=benchmark.get("timeout", 60),
            multiprocess="multiprocess" in marks,
            judged=Judged(benchmark["judged"]),
            floor=benchmark["floor"],
            follows_timing=benchmark["follows_timing"],
            is_second_size=is_second_size,
            own_factor=_GROWTH_FACTOR if is_second_size else None,
            kind=kind,
            may_use_gpu=benchmark.get("may_use_gpu", False),
            rate=benchmark.get("rate", ""),
            throughput=throughput_at(benchmark.get("throughput"), index),
            axes=tuple(
                Axis(axis, own[index], real)
                for axis, (real, *own) in benchmark.get("sizes", {}).items()
                if own[index]
            ),
        )


def throughput_at(listed: Sequence[Any] | None, index: int) -> tuple[float, str] | None:
    """The (amount, unit) at one point of the grid. `listed` is the unit, then each amount."""
    return (listed[1 + index], listed[0]) if listed and 1 + index < len(listed) else None


def _check_points(benchmark: dict[str, Any]) -> None:
    """Raises on a misspelt point, which would silently select nothing."""
    if benchmark["judged"] not in list(Judged):
        raise BenchError(f"`judged` of {benchmark['name']} must be one of {', '.join(Judged)}.")
    axes = dict(zip(benchmark["param_names"], benchmark["params"], strict=True))
    axes["measure"] = [repr(measure) for measure in _MEASURES]
    for mark, points in benchmark["points"].items():
        where = f"`{mark}` of {benchmark['name']}"
        for axis, values in (item for point in points for item in point.items()):
            if axis not in axes:
                raise BenchError(f"{where} names no parameter: {axis}.{did_you_mean(axis, axes)}")
            for value in values:
                if value not in axes[axis]:
                    raise BenchError(f"{where} has {axis}={value}. Use one of {axes[axis]}.")
