"""A profile as text, as a flame graph, and as a file for speedscope."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from ..base import output, table
from ..measure import flame, sampled
from ..phrases import amounts, pages
from ..phrases.amounts import amount
from ..worker.rows import Row
from ..worker.samples import CALLER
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
    functions = sampled.functions(taken, calls).values()
    ours = (row for row in functions if row.file.startswith("torchrl/"))
    return [
        found.commit.title,
        ", ".join(amounts.loaded(found.commit.versions)),
        f"\n{found.case.name}: CPU time of one call, from {len(taken):,} samples of {calls:,}",
        *(f"  {line}" for line in table.aligned(threads)),
        *_table("TorchRL's functions, with what they call", ours, lambda r: r.total, "seconds"),
        *_table("All functions, by their own time", functions, lambda r: r.own, "seconds"),
        *_table("Lines", sampled.lines(taken, calls).values(), lambda r: r.own, "seconds"),
        *_table(f"Operators of {CALLER}", found.operators.values(), lambda r: r.own, "seconds"),
        *_table("The most that each line holds", found.memory.values(), lambda r: r.bytes, "bytes"),
        *_table("Host synchronisations", found.host_syncs.values(), lambda r: r.calls, "calls"),
    ]


def write(found: Profiled, folder: Path) -> list[Path]:
    calls, taken = found.samples
    frames = flame.between([({}, sampled.stacks(taken, calls))], detailed=True)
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
    """Each thread's samples in their order. Only the calling thread's hold its waits."""
    numbers, threads = dict[tuple[str, str, int], int](), dict[str, list[tuple[list[int], float]]]()
    for sample in found.samples.taken:
        keys = ((p.function.name, p.function.file, p.function.line) for p in sample.stack)
        stack = [numbers.setdefault(key, len(numbers)) for key in keys]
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
            "shared": {"frames": [{"name": n, "file": f, "line": at} for n, f, at in numbers]},
            "profiles": profiles,
        }
    )
