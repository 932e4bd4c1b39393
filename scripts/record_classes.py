"""Writes the two indexes of suite/classes.py, from traces of the newest release."""

import json
from collections import defaultdict
from dataclasses import replace

from torchrl_bench.base import settings
from torchrl_bench.coverage import run
from torchrl_bench.project import Project
from torchrl_bench.suite import classes

MOST = 12
"""Workloads for one function. A worker's loop has a branch for each of many commands."""
Statements = set[tuple[int, bool]]
"""The position of each that runs, and once more with True if it is timed."""

bench = Project.open(replace(settings.current(), repo="releases")).workbench()
subject = bench.builder.build(bench.repo.commit("HEAD"))
used: dict[str, set[str]] = {}
in_gate: dict[str, Statements] = defaultdict(set)
beyond: dict[str, list[tuple[bool, tuple[object, ...], str, Statements]]] = defaultdict(list)
for case, found in run.footprints(bench, subject, bench.select("full", [])).items():
    used.setdefault(classes.key(case), set())
    if not found or found.skipped:
        continue
    used[classes.key(case)].update(n for n in found.classes if n[0] != "_" and "." not in n)
    expense = case.measure != "time", case.multiprocess, sum(found.seconds)
    for function, statements in found.statements.items():
        name = function.partition(":")[2]
        ran = {(position, False) for position in statements if not case.compiles}
        ran |= {(position, True) for position in found.timed.get(function, ()) if case.is_timed}
        if "gate" in case.profiles:
            in_gate[name].update(ran)
        else:
            beyond[name].append((case.compiles, expense, classes.key(case), ran))

adding: dict[str, list[str]] = {}
for name in sorted((in_gate.keys() | beyond.keys()) - {"<module>"}):
    covered, adding[name] = in_gate[name], []
    while len(adding[name]) < MOST and (more := [c for c in beyond[name] if c[3] - covered]):
        *_, workload, ran = min(more, key=lambda c: (c[0], -len(c[3] - covered), c[1]))
        adding[name].append(workload)
        covered |= ran

index = {workload: " ".join(sorted(names)) for workload, names in sorted(used.items())}
classes.INDEX.write_text(json.dumps(index, indent=0) + "\n")
rows = (f"{json.dumps(name)}: {json.dumps(workloads)}" for name, workloads in adding.items())
classes.BEYOND_THE_GATE.write_text("{\n" + ",\n".join(rows) + "\n}\n")
