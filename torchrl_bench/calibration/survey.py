"""What each timing's call costs and runs on base, from which the places of edits are chosen."""

import math
import os
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from ..base import paths, store
from ..environments.builds import Subject
from ..process import launcher
from ..process.launcher import Launcher
from ..process.processes import Process, ProcessFailure
from ..suite.catalog import Case
from ..worker.profiling import call_counts
from ..worker.running import paired_case

_BLOCKS, _BLOCK_SECONDS, _COUNTED_CALLS = 5, 0.005, 4


@dataclass(frozen=True)
class Timing:
    name: str
    family: str
    seconds: float
    """The time of one call."""
    step: float
    """The seconds that a step of busy work took meanwhile."""
    calls: dict[str, float]
    """By `file:line`, how many calls of that function one call of the case waits for."""
    has_workers: bool = False
    is_concurrent: bool = False
    """Whether workers or threads do some of the work, so that `calls` is only an estimate."""

    def share(self, function: str, steps: float) -> float:
        """The share by which a call gets longer if the function does these steps of busy work."""
        return self.calls.get(function, 0) * steps * self.step / self.seconds


_STORED = TypeAdapter(list[Timing])


def of(subject: Subject, suite: Path, cases: Sequence[Case]) -> list[Timing]:
    """Surveys the cases once, and caches the result. Cases that skip or fail are left out."""

    def take(folder: Path) -> None:
        with store.measuring(), launcher.launch(subject, suite) as side:
            side.prepare(suite)
            found = [timing for case in cases if (timing := _timing(side, case))]
        store.save(folder / "timings", _STORED, found)

    code = store.digest(
        paths.PACKAGE, [Path(f).resolve() for f in (__file__, call_counts.__file__)]
    )
    key = store.key(subject.content, code, [(case.name, case.version) for case in cases])
    return store.load(store.folder("surveys", key, take) / "timings", _STORED) or []


def calls_in_a_block(side: Launcher, worker: Process, case: Case) -> int:
    """Sets the case up, warms it, and returns the calls for one block, or 0 if it skips."""
    options = paired_case.Options(timing=True, discount_waiting=not case.multiprocess)
    ready = worker.call(paired_case.setup, str(side.host.suite), case.asv_id, options)
    if isinstance(ready, paired_case.Skip):
        return 0
    first = worker.call(paired_case.block, ready.number or 1).seconds
    return ready.number or math.ceil(_BLOCK_SECONDS / first)


def _timing(side: Launcher, case: Case) -> Timing | None:
    build, blocks, steps = str(side.subject.path), [], []
    with suppress(ProcessFailure):
        with side.worker(case.cuda) as worker:
            if not (number := calls_in_a_block(side, worker, case)):
                return None
            for _ in range(_BLOCKS):
                blocks.append(worker.call(paired_case.block, number))
                steps.append(worker.call(call_counts.seconds_per_step))
            seconds = statistics.median(block.seconds for block in blocks)
            elsewhere = statistics.median(block.elsewhere for block in blocks)
            if not (concurrent := case.multiprocess or elsewhere > seconds / 10):
                worker.call(call_counts.start, build)
                counts = worker.call(call_counts.count, _COUNTED_CALLS)
        if concurrent:
            # Workers and threads inherit the hook only if it is there before they start.
            with side.worker(case.cuda) as worker:
                worker.call(call_counts.start, build)
                calls_in_a_block(side, worker, case)
                counts = worker.call(call_counts.count, _COUNTED_CALLS)
        cores = len(os.sched_getaffinity(0))
        calls = {function: max(*each, sum(each) / cores) for function, each in counts.items()}
        step = statistics.median(steps)
        return Timing(case.name, case.family, seconds, step, calls, case.multiprocess, concurrent)
    return None
