"""Moves profile samples that were taken late back to the line that spent the time.

Python handles a signal only after a call, or as a function or a loop starts. So the time of an
expression such as NumPy's `a != b` is sampled at a later line. A trace of the call shows which
lines spend long in native code, and what runs after them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from ..worker.profiling.line_times import Step, Trace
from ..worker.profiling.stack_sampling import CALLER, Place, Sample, Samples

_Line = tuple[str, int] | None
"""None is the end of the call."""
_LONG = 5e-6
"""Tracing hardly distorts the time of native code that takes more seconds than this per run."""
_TOLERANCE = 0.8
"""A line whose samples hold this share of its traced time counts as having lost none."""
_PROMPT = 2e-5
"""A sample counts as late if its delay exceeds that of the promptest ones by this many seconds."""
_SLOWEST_SIGNAL = 6e-5
_SLACK = 4
_TAKES_SAMPLES = 0.25
_FOLLOWING = 50


def _line_of(step: Step) -> _Line:
    return step.place.file, step.place.line


def _sampled_at(sample: Sample) -> _Line:
    return (sample.stack[-1].function.file, sample.stack[-1].line) if sample.stack else None


def _following(trace: Trace, step: Step) -> Iterator[_Line]:
    seen: set[int] = set()
    for _ in range(_FOLLOWING):
        # A line that a callee returns to leads to that callee again. Steps are in the order in
        # which they first ran, so the way on is the first one after all of these.
        then = max(seen) + 1 if step.then in seen else step.then
        if not 0 <= then < len(trace):
            yield None
            return
        seen.add(then)
        yield _line_of(step := trace[then])


def _stack(trace: Trace, step: Step) -> tuple[Place, ...]:
    place = Place(replace(step.place, source=""), step.place.line, step.place.source)
    return (*(_stack(trace, trace[step.caller]) if step.caller >= 0 else ()), place)


def _late_shares(found: Samples) -> dict[_Line, float]:
    """The share of each line's samples that native code held up."""
    seen = defaultdict[_Line, list[float]](list)
    for sample in found.taken:
        if sample.thread == CALLER and sample.late is not None:
            seen[_sampled_at(sample)].append(sample.late)
    every = sorted(late for of_line in seen.values() for late in of_line) or [0]
    limit = min(every[len(every) // 20], _SLOWEST_SIGNAL) + _PROMPT
    return {line: fmean(late > limit for late in of_line) for line, of_line in seen.items()}


def returned(found: Samples, trace: Trace, scale: float) -> Samples:
    """Moves the late samples. `scale` is a sampled call's time over that in the traced process."""
    sampled, cpu, native = (defaultdict[_Line, float](float) for _ in range(3))
    for sample in (sample for sample in found.taken if sample.thread == CALLER):
        sampled[_sampled_at(sample)] += sample.seconds + sample.waiting
        cpu[_sampled_at(sample)] += sample.seconds
    scale *= found.calls
    long = [step for step in trace if step.native > _LONG * step.runs]
    for step in long:
        native[_line_of(step)] += scale * step.native
    spare = {line: min(cpu[line], max(0, sampled[line] - native[line])) for line in list(sampled)}
    moves = defaultdict[_Line, list[tuple[tuple[Place, ...], float]]](list)
    late = _late_shares(found)
    for step in sorted(long, key=lambda step: -step.native):
        kept = sampled[_line_of(step)] / native[_line_of(step)]
        lost = scale * step.native * (1 - kept) * (kept < _TOLERANCE)
        for line in _following(trace, step):
            seconds = min(lost, spare.get(line, 0))
            # Caches are colder under a trace, so the samples say better how much was held up.
            if (each := step.native / step.runs) > 2 * _PROMPT:
                seconds = min(seconds, late.get(line, 1) * cpu[line] * each / (each - _PROMPT))
            if seconds > 0:
                moves[line].append((_stack(trace, step), seconds / cpu[line]))
                lost, spare[line] = lost - seconds, spare[line] - seconds
            # A late sample lands on the first line that can take one, so look no further.
            if cpu[line] > _TAKES_SAMPLES * scale * step.native:
                break
    # The trace's times are rough. But a line cannot have spent far more than it did when traced.
    most = defaultdict[_Line, float](float)
    for step in trace:
        most[_line_of(step)] += _SLACK * scale * (step.native + step.python)
    for line, parts in moves.items():
        excess = min(1, (sampled[line] - most[line]) / cpu[line])
        by = max(1, excess / sum(share for _, share in parts))
        parts[:] = [(stack, by * share) for stack, share in parts]
    taken = []
    for sample in found.taken:
        parts = moves[_sampled_at(sample)] if sample.thread == CALLER else []
        taken += [Sample(CALLER, stack, share * sample.seconds, 0) for stack, share in parts]
        left = max(0, 1 - sum(share for _, share in parts))
        taken.append(sample._replace(seconds=left * sample.seconds))
    return found._replace(taken=taken)
