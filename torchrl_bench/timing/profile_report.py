"""A profile as text, as a flame graph, and as a file for speedscope."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from ..base import output, table
from ..measure.profiling import flame, sampled_stacks
from ..phrases import amounts, pages
from ..phrases.amounts import amount
from ..worker.profiling.rows import Row
from ..worker.profiling.stack_sampling import CALLER
from . import shares
from .profile import Profiled

_ROWS = 8
_LEAST_SHARE = 0.01


def _table(title: str, rows: Iterable[Row], size: Callable[[Row], float], unit: str) -> list[str]:
    ranked = sorted((row for row in rows if size(row) > 0), key=size, reverse=True)
    cells = [
        [amounts.count(size(row), unit), row.name, f"{row.file}:{row.line}", row.source[:80]]
        for row in ranked[:_ROWS]
        if size(row) >= _LEAST_SHARE * size(ranked[0])
    ]
    return ["", f"{title}:", *(f"  {line}" for line in table.aligned(cells))] * bool(cells)


def lines(found: Profiled) -> list[str]:
    (calls, taken), cpu = found.samples, defaultdict[str, float](float)
    for sample in taken:
        cpu[sample.thread] += sample.seconds / calls
    waiting = sum(sample.waiting for sample in taken) / calls
    busiest = sorted(cpu, key=cpu.__getitem__, reverse=True)[:_ROWS]
    threads = [[amount(cpu[name], "seconds"), name] for name in busiest]
    if waiting > _LEAST_SHARE * cpu[CALLER]:
        threads.append([amount(waiting, "seconds"), f"{CALLER} waits, or is kept from its core"])
    each = [sample._replace(seconds=sample.seconds / calls) for sample in taken]
    whole = sum(cpu.values())
    packages = [
        [amount(seconds, "seconds"), f"{seconds / whole:.0%}", name]
        for name, seconds in shares.by_package(each)
        if seconds > _LEAST_SHARE * whole
    ]
    by_function = shares.by_function(shares.by_line(each, shares.innermost).values())
    functions = (replace(row, source="") for row in by_function.values())
    ours, by_line = shares.chains(each), shares.by_line(each, shares.own_code).values()
    return [
        found.commit.title,
        ", ".join(amounts.loaded(found.commit.versions)),
        f"\n{found.case.name}: CPU time of one call, from samples of {calls:,}",
        *(f"  {line}" for line in table.aligned(threads)),
        "\nPackages, each with the operators that its own lines run:",
        *(f"  {line}" for line in table.aligned(packages)),
        *_table("TorchRL's functions, with what they call", ours, lambda r: r.own, "seconds"),
        *_table("All functions, by their own time", functions, lambda r: r.own, "seconds"),
        *_table("Lines", by_line, lambda r: r.own, "seconds"),
        *_table(f"Operators of {CALLER}", found.operators.values(), lambda r: r.own, "seconds"),
        *_table("The most that each line holds", found.memory.values(), lambda r: r.bytes, "bytes"),
        *_table("Host synchronisations", found.host_syncs.values(), lambda r: r.calls, "calls"),
    ]


def write(found: Profiled, folder: Path) -> list[Path]:
    calls, taken = found.samples
    frames = flame.between([({}, sampled_stacks.stacks(taken, calls))], detailed=True)
    page = pages.render(
        Path(__file__).with_name("profile.html.jinja"),
        found=found,
        frames=[replace(frame, change=0) for frame in frames],
    )
    files = {folder / "flame.html": page, folder / "speedscope.json": _speedscope(found)}
    for file, text in files.items():
        output.write(file, text)
    return list(files)


def _speedscope(found: Profiled) -> str:
    """speedscope's JSON, with each thread's samples in order. Only the caller's include waits."""
    numbers, threads = dict[tuple[str, str], int](), dict[str, list[tuple[list[int], float]]]()
    frames: list[dict[str, object]] = []
    for sample in found.samples.taken:
        for row in (place.function for place in sample.stack):
            if numbers.setdefault((row.name, row.file), len(numbers)) == len(frames):
                frames.append({"name": row.name, "file": row.file, "line": row.line})
        stack = [numbers[place.function.name, place.function.file] for place in sample.stack]
        threads.setdefault(sample.thread, []).append((stack, sample.seconds + sample.waiting))
    profiles = [
        {
            **{"type": "sampled", "name": name, "unit": "seconds", "startValue": 0},
            "endValue": sum(seconds for _, seconds in samples),
            "samples": [stack for stack, _ in samples],
            "weights": [seconds for _, seconds in samples],
        }
        for name, samples in threads.items()
    ]
    return json.dumps(
        {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "name": found.case.name,
            "shared": {"frames": frames},
            "profiles": profiles,
        }
    )
