"""Profiles both sides of a changed case, in turns, to say what grew or shrank."""

import functools
import linecache
import statistics
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

from typing_extensions import Unpack

from ..environments.builds import Subject
from ..process.processes import Arguments, ProcessFailure
from ..repo import edits, outline
from ..repo.edits import Edits
from ..stats.blocks import CostKind
from ..stats.decision import Verdict
from ..suite.catalog import Case, Judged
from ..worker import import_times
from ..worker.places import Functions
from ..worker.profiling import compiler_events, line_times, profiles, stack_sampling
from ..worker.profiling.rows import Profile, Row, Stacks, added
from ..worker.running import paired_case
from ..worker.tracing import recording
from .pairs import pair
from .profiling import blame, causes, flame, sampled_stacks
from .profiling.causes import Blocks, Causes, Growth
from .sides import import_timing
from .sides.process_pair import ProcessPair, Side, Sides, set_up, worker_for
from .tracing import tracer
from .verdicts import long_run
from .verdicts.tally import CaseResult

_T = TypeVar("_T")
_BLOCK_SECONDS = 0.005
_SECONDS = 0.1
"""The seconds of calls to profile on each side, not counting the trace's overhead."""
_FEWEST_BLOCKS, _MOST_BLOCKS = 3, 12
_ONE_IS_ENOUGH = 0.25
"""A call longer than this many seconds, such as a whole script, is profiled only once."""
_ALLOWED = 60
"""The time limit in seconds for profiling calls that have become vastly slower."""
_VASTLY, _SLOW_CALL = 10, 1
"""A call is vastly slower if it takes this many times as long, and at least this many seconds."""
_FEWEST_CALLS, _MOST_CALLS = 4, 15
"""How many calls the profiles of a slow case make, with the warm-up."""
_IMPORTS = 3
_LONG_SECONDS = 2
_NOTICEABLE = 1.02
_LEAKING_CALLS = 20
_LEAST_SAMPLED = 0.05
_SUSPECTS = 2
_LEAST_OPERATOR = 0.1
"""An operator that runs no more often is listed only above this share of the lines' growth."""
_COMPILER_EVENTS = {
    "track_graph_breaks": compiler_events.graph_breaks,
    "track_recompilations": compiler_events.recompilations,
}
_COMPARING = threading.Lock()
"""Two releases take seconds to compare, so one lane does it for all."""
_ONLY_MAIN = "Only the main process's memory is profiled."
_NO_CALL = Causes(note="This figure has no call to profile.")
NO_TIME = Causes(note="Profiling it would take too long. `torchrl-bench profile` does that.")


def can_explain(case: Case) -> bool:
    return case.judged is not Judged.LIMIT or case.method in ("track_host_syncs", *_COMPILER_EVENTS)


def compiles_again(case: Case) -> bool:
    return case.method in _COMPILER_EVENTS


def _is_vast(one: float, other: float) -> bool:
    return max(one, other) >= max(_SLOW_CALL, _VASTLY * min(one, other))


def too_slow(results: Iterable[CaseResult]) -> list[CaseResult]:
    """The results with a vastly slower call on one side that the time limit leaves unprofiled."""
    results = list(results)
    seconds = {
        r.case.workload: max(r.base, r.head)
        for r in results
        if r.case.measure == "time" and r.base and r.head and _is_vast(r.base, r.head)
    }
    # A workload's other figures make the same slow call.
    vast = [result for result in results if result.case.workload in seconds]
    left, dropped = float(_ALLOWED), []
    for result in sorted(vast, key=lambda r: (r.case.measure != "time", seconds[r.case.workload])):
        if _FEWEST_CALLS * seconds[result.case.workload] > left:
            dropped.append(result)
        else:
            left -= _MOST_CALLS * seconds[result.case.workload]
    return dropped


def explain(
    case: Case, verdict: Verdict, sides: Sides, first: Side, measured: tuple[float, float] = (0, 0)
) -> Causes:
    """The causes of a slower or faster case. `measured` is base's and head's seconds, if known."""
    slower = Side.BASE if verdict is Verdict.FASTER else Side.HEAD
    profiler = _Profiler(case, sides, first, slower, measured)
    try:
        if case.method in _COMPILER_EVENTS:
            found = profiler.compiler_events()
        elif case.method == "track_import_time":
            found = profiler.imports()
        else:
            found = profiler.call()
    except ProcessFailure as failure:
        return Causes(note=f"Profiling stopped: {str(failure).splitlines()[-1]}")
    return (found.mirrored() if slower is Side.BASE else found).within(measured[1] - measured[0])


def explain_result(result: CaseResult, sides: Sides, first: Side) -> Causes:
    """Profiles whatever was found to be worse: the call, the set-up, a long run or a leak."""
    kinds = {cost.kind for cost in result.hidden_costs}
    profiler = _Profiler(result.case, sides, first, Side.HEAD)
    found = Causes()
    with suppress(ProcessFailure):
        found = profiler.hidden(kinds) if kinds else found
    steady = result.interval and result.interval.low > 1 and result.interval.ratio > _NOTICEABLE
    if not kinds or steady:
        call = explain(result.case, result.verdict, sides, first, _measured(result))
        named = {growth.name for growth in call.functions}
        more = (growth for growth in found.functions if growth.name not in named or growth.bytes)
        return replace(call, functions=(*call.functions, *more))
    return found


def _measured(result: CaseResult) -> tuple[float, float]:
    """Base's and head's seconds. The gap is the ratio's, or the medians' if that is smaller."""
    if result.case.unit != "seconds" or not (result.interval and result.base and result.head):
        return 0, 0
    by_ratio, by_figures = result.base * (result.interval.ratio - 1), result.head - result.base
    change = min(by_ratio, by_figures, key=abs) if by_ratio * by_figures > 0 else by_ratio
    return result.base, result.base + change


@functools.lru_cache(maxsize=4)
def _edits(before: Subject, after: Subject) -> Edits:
    return edits.between(outline.sources(before.path), outline.sources(after.path))


@dataclass
class _Profiler:
    """Finds what grew from the faster side to the `slower` one, and names the latter's lines."""

    case: Case
    sides: Sides
    first: Side
    slower: Side
    measured: tuple[float, float] = 0, 0
    _began: float = field(default_factory=time.monotonic)
    _vast_call: float = 0
    """The seconds of a call, if it is vastly slower than the other side's."""

    def _has_time(self, calls: int = 1) -> bool:
        needed = calls * self._vast_call
        return not needed or time.monotonic() + needed < self._began + _ALLOWED

    @property
    def _subjects(self) -> tuple[Subject, Subject]:
        return self.sides[self.slower.other].subject, self.sides[self.slower].subject

    @property
    def _edits(self) -> Edits:
        with _COMPARING:
            return _edits(*self._subjects)

    @property
    def _edited(self) -> Functions:
        """The edited functions. Operators and tensors are charged to them, as time is.

        One edit then shows as one cause.
        """
        return frozenset(self._edits.functions)

    @property
    def _differing(self) -> tuple[str, ...]:
        """The packages whose lines can be causes."""
        before, after = self._subjects
        tensordict = ("tensordict",) * (_tensordict(before) != _tensordict(after))
        return "torchrl", *tensordict

    @property
    def _by_line(self) -> tuple[str, ...]:
        """Path prefixes of the files that are timed by line. A user's case may work in any file."""
        before, after = self._subjects
        if before.runtime.path != after.runtime.path or not self.case.kind.shares_workload:
            return ("",)
        return tuple(f"{package}/" for package in self._differing)

    def _compared(self, traces: blame.Traces, speed: float = 1) -> blame.Comparison:
        # Checksums find the functions of a dependency that differ. Two versions of Python compile
        # the same source to different bytecode, and so give none.
        before, after = (subject.runtime for subject in self._subjects)
        is_alike = before.path == after.path and "tensordict" not in self._differing
        if is_alike or before.markers["python_version"] != after.markers["python_version"]:
            for step in (step for block in traces for trace in block for step in trace):
                step.place.checksum = 0
        return blame.Comparison(traces, self._edits, speed)

    def _ordered(self, answers: dict[Side, _T]) -> tuple[_T, _T]:
        return answers[self.slower.other], answers[self.slower]

    def _blocks(
        self, both: ProcessPair, count: int, take: Callable[[], dict[Side, _T]]
    ) -> list[tuple[_T, _T]]:
        blocks: list[tuple[_T, _T]] = []
        while both.whole and len(blocks) < count and self._has_time():
            if len(answers := take()) == len(Side):
                blocks.append(self._ordered(answers))
        return blocks

    def _once(
        self, both: ProcessPair, take: Callable[[Unpack[Arguments]], _T], *given: Unpack[Arguments]
    ) -> list[tuple[_T, _T]]:
        return self._blocks(both, 1, lambda: both.in_turn(take, *given))

    def edited(self, called: Collection[Row] = ()) -> tuple[Growth, ...]:
        """The edited functions that the set-up or the call runs, without those `called`."""
        case, launcher = self.case, self.sides[self.slower]
        places = str(launcher.subject.path), str(launcher.host.suite), case.asv_id
        request = recording.Request(*places, case.measure == "time", [], {}, 0, 0)
        traceable = (
            causes.edited(self._edits, self._edits.functions, called) and not case.kind.is_process
        )
        in_time = self._has_time(_FEWEST_CALLS)
        traced = tracer.record(case, launcher, request) if traceable and in_time else None
        found = causes.edited(self._edits, traced.functions, called) if traced else ()
        return self._with_sources(found)

    def _with_sources(self, found: Iterable[Growth]) -> tuple[Growth, ...]:
        build = self._subjects[1].path
        return tuple(
            replace(g, source=linecache.getline(str(build / g.file), g.line).strip()) for g in found
        )

    def _from_the_start(self, record: Callable[..., _T], *more: object) -> list[tuple[_T, _T]]:
        """A profile of each side, by a function that sets the case up itself."""
        rows = {}
        for side, launcher in self.sides.items():
            with worker_for(self.case, launcher) as worker:
                arguments = str(launcher.host.suite), self.case.asv_id, *more
                rows[side] = worker.call(record, *arguments, timeout=self.case.timeout)
        return [self._ordered(rows)]

    def hidden(self, kinds: set[CostKind]) -> Causes:
        """The causes of hidden costs, and then the other edited functions that ran."""
        found: list[Growth] = []
        # The compiler cannot work under a trace function.
        if CostKind.SET_UP in kinds and not self.case.compiles:
            traces = self._from_the_start(line_times.of_set_up, self._by_line)
            found += self._compared(traces).lines()
        if CostKind.PEAK in kinds or (
            CostKind.RETAINED in kinds and not self.case.kind.gets_long_run
        ):
            found += causes.holding_more(self._peaks(), self._edits)
        if self.case.kind.gets_long_run and (of_calls := kinds - {CostKind.SET_UP, CostKind.PEAK}):
            found += self._over_many_calls(of_calls)
        named = {growth.function for growth in found if growth.touched}
        others = (growth for growth in self.edited() if growth.function not in named)
        return Causes((*dict.fromkeys(found), *others), note=_ONLY_MAIN * self.case.multiprocess)

    def _peaks(self) -> Blocks:
        """Memory profiles, from the set-up on. A script can be profiled only after its set-up."""
        if self.case.kind.gets_long_run:
            return self._peaks_from_the_start()
        with set_up(self.case, self.sides, self.first) as both:
            return self._once(both, profiles.memory_of_call, self._edited)

    def _peaks_from_the_start(self) -> Blocks:
        """Takes two runs, since tracing the objects of the tensors' observer is far slower."""
        (tensors,) = self._from_the_start(profiles.tensor_memory, self._edited)
        (objects,) = self._from_the_start(profiles.object_memory)
        return [(added(tensors[0], objects[0]), added(tensors[1], objects[1]))]

    def _over_many_calls(self, kinds: set[CostKind]) -> list[Growth]:
        found: list[Growth] = []
        with set_up(self.case, self.sides, self.first) as both:
            _, trial = pair.calls_per_block(both)
            per_call = max([1e-9, *(reading.seconds for reading in trial.values())])
            calls = max(1, min(long_run.CALLS, round(_LONG_SECONDS / per_call)))
            if kinds - {CostKind.RETAINED, CostKind.HANDLES, CostKind.INTERMITTENT}:
                traces = self._once(both, line_times.of_long_run, calls, self._by_line)
                found += self._compared(traces).lines()
            if CostKind.RETAINED in kinds:
                blocks = self._once(both, profiles.leaks, min(calls, _LEAKING_CALLS), self._edited)
                found += causes.holding_more(blocks, self._edits)
        return found

    def compiler_events(self) -> Causes:
        blocks = self._from_the_start(_COMPILER_EVENTS[self.case.method])
        return Causes(compiler=causes.more_frequent(blocks, self._edits))

    def imports(self) -> Causes:
        launcher = self.sides[self.slower]
        with launcher.worker(cuda=False) as worker:
            names = worker.call(import_times.modules_of, str(launcher.host.suite), self.case.asv_id)
        if not (names and (parents := import_timing.parents(self.sides))):
            return _NO_CALL

        def record(side: Side) -> Stacks:
            with parents[side].fork() as fresh:
                return fresh.call(import_times.record, str(self.sides[side].subject.path), names)

        stacks = [self._ordered({s: record(s) for s in Side}) for _ in range(_IMPORTS)]
        blocks = [(_by_module(before), _by_module(after)) for before, after in stacks]
        return Causes(modules=causes.slowest(blocks, Edits()), flame=flame.between(stacks))

    def call(self) -> Causes:
        case = self.case
        with set_up(case, self.sides, self.first) as both:
            has_call = all(ready.has_call for ready in both.ready.values())
            if case.measure == "timeraw" or (case.measure == "track" and not has_call):
                return replace(_NO_CALL, set_up=self.edited())
            if case.judged is Judged.LIMIT:
                syncs = self._once(both, profiles.host_syncs)
                found = Causes(operators=causes.more_frequent(syncs, self._edits))
            else:
                found = self._memory(both) if case.unit == "bytes" else self._time(both)
        notes = [
            f"Profiling stopped on {side}: {error.splitlines()[-1]}"
            for side, error in both.errors.items()
        ]
        if case.multiprocess or case.concurrent:
            if case.measure == "time" and (elsewhere := self._elsewhere()):
                change = abs(self.measured[1] - self.measured[0])
                lines = causes.with_workers(found.functions, elsewhere, change)
                found = replace(found, functions=lines)
            elif case.measure != "time":
                notes.append(_ONLY_MAIN)
        if case.cuda and case.unit == "seconds":
            notes.append("An operator's time is that of its kernels on the GPU.")
        return replace(found, note=" ".join(notes))

    def _elsewhere(self) -> tuple[Growth, ...]:
        """What grew in workers and threads, from stack samples, which miss small changes."""
        if not self._has_time(_FEWEST_CALLS):
            return ()
        with suppress(ProcessFailure):
            found = self._ordered(sampled_stacks.take(self.case, self.sides, _LONG_SECONDS))
            before, after = (
                sampled_stacks.as_trace(
                    (s for s in taken if s.thread != stack_sampling.CALLER), calls
                )
                for calls, taken in found
            )
            least = _LEAST_SAMPLED * sum(step.native for step in after)
            return tuple(
                replace(growth, name=f"{growth.name}, in a worker", base_calls=1, head_calls=1)
                for growth in self._compared([(before, after)]).lines()
                if growth.seconds > least or growth.touched
            )[:2]
        return ()

    def _memory(self, both: ProcessPair) -> Causes:
        lines: Blocks = []
        if self.case.is_growth:
            lines = self._once(both, profiles.leaks, _LEAKING_CALLS, self._edited)
        elif self.case.follows_timing:
            lines = self._once(both, profiles.memory_of_call, self._edited)
        elif both.whole:
            # Some code cannot run under a dispatch mode.
            with suppress(ProcessFailure):
                lines = self._peaks_from_the_start()
        functions = causes.holding_more(lines, self._edits)
        stacks = self._once(both, profiles.allocations)
        operators = self._operators(both, 1, 1, by_bytes=True)
        return Causes(
            functions or self.edited(), operators, flame=flame.between(stacks) if operators else ()
        )

    def _spare(self, both: ProcessPair) -> AbstractContextManager[ProcessPair]:
        """The pair, or a new one if only a process's first call counts."""
        return set_up(self.case, self.sides, self.first) if both.once else nullcontext(both)

    def _time(self, both: ProcessPair) -> Causes:
        with self._spare(both) as spare:
            number, trial = pair.calls_per_block(spare, _BLOCK_SECONDS)
        if not (both.whole and len(trial) == len(Side)):
            return Causes()
        untraced = [self._ordered({side: reading.seconds for side, reading in trial.items()})]
        per_call = max(untraced[0])
        count = min(_MOST_BLOCKS, round(_SECONDS / max(number * per_call, _BLOCK_SECONDS)))
        count = 1 if both.once or per_call > _ONE_IS_ENOUGH else max(_FEWEST_BLOCKS, count)

        def take() -> dict[Side, line_times.Trace]:
            if count > 1 and len(readings := both.in_turn(paired_case.block, number)) == len(Side):
                untraced.append(self._ordered({s: r.seconds for s, r in readings.items()}))
            return both.in_turn(line_times.of_calls, number, self._by_line)

        traces = self._blocks(both, count, take)
        # The time limit applies only from here, so that a long set-up still gets a line profile.
        self._vast_call = per_call * _is_vast(*untraced[0])
        compared = self._compared(traces, blame.python_speed(traces, untraced[-count:]))
        # The machine may be faster now than when it measured, or slower.
        now = statistics.median(slower for _, slower in untraced)
        scale = max(self.measured) / now if self.case.measure == "time" and now else 0
        lines = compared.lines(abs(self.measured[1] - self.measured[0]) / scale if scale else 0)
        if self.case.unit != "seconds":
            # The figure may be unrelated to time, so only edited lines are named.
            lines = tuple(growth for growth in lines if growth.touched)
        # Last, because some code cannot run under a dispatch mode.
        with self._spare(both) as spare:
            operators = self._operators(spare, number, min(5, count), by_bytes=False)
        noise = _LEAST_OPERATOR * sum(growth.seconds for growth in lines)
        return Causes(
            self._with_suspects(lines, compared.places),
            tuple(g for g in operators if g.seconds > noise or g.head_calls > g.base_calls),
            set_up=self.edited(compared.places) if traces else (),
            flame=flame.between([compared.stacks()]),
        ).scaled(scale or 1)

    def _with_suspects(self, lines: tuple[Growth, ...], ran: list[Row]) -> tuple[Growth, ...]:
        """Adds the edited functions that ran, if they are few and no edited line grew.

        An edit can cost time elsewhere, as in a backward pass.
        """
        edited = causes.edited(self._edits, {(row.file, row.function) for row in ran})
        if any(growth.touched for growth in lines) or len(edited) > _SUSPECTS:
            return lines
        return *lines, *self._with_sources(edited)

    def _operators(
        self, both: ProcessPair, number: int, count: int, by_bytes: bool
    ) -> tuple[Growth, ...]:
        device = "cuda" if self.case.cuda else None
        arguments = number, device, self._differing, self._edited
        blocks = self._blocks(both, count, lambda: both.in_turn(profiles.operators, *arguments))
        return (causes.holding_more if by_bytes else causes.slowest)(blocks, self._edits)


def _tensordict(subject: Subject) -> tuple[object, ...]:
    return subject.tensordict, subject.packages.get("tensordict")


def _by_module(stacks: Stacks) -> Profile:
    """Each module or package once, whatever imported it."""
    return {k: replace(r, calls=min(1, r.calls)) for k, r in causes.summed(stacks.values()).items()}
