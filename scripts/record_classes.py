"""Writes the two indexes of suite/classes.py, from traces of the newest release.

With the names of benchmark classes, such as specs.Project, it traces only those. It first locks
their versions and runs their checks, so it is all that a new benchmark needs.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from torchrl_bench.base import paths, settings
from torchrl_bench.base.errors import BenchError, did_you_mean
from torchrl_bench.coverage import run
from torchrl_bench.measure.tracing.footprints import Footprint
from torchrl_bench.project import Project
from torchrl_bench.suite import catalog, classes, versions
from torchrl_bench.suite.catalog import Case

MOST = 12
"""Workloads for one function. A worker's loop has a branch for each of many commands."""
Statements = set[tuple[int, bool]]
"""The position of each that runs, and once more with True if it is timed."""
Traces = Mapping[Case, Footprint | None]
Adding = dict[str, list[str]]
"""For each function, the workloads that run or time more of it than the gate profile does."""


def classes_used(traces: Traces) -> dict[str, str]:
    used: dict[str, set[str]] = {classes.key(case): set() for case in traces}
    for case, found in traces.items():
        if found and not found.skipped:
            used[classes.key(case)].update(n for n in found.classes if n[0] != "_" and "." not in n)
    return {workload: " ".join(sorted(names)) for workload, names in used.items()}


def beyond_the_gate(traces: Traces) -> Adding:
    in_gate: dict[str, Statements] = defaultdict(set)
    beyond: dict[str, list[tuple[bool, tuple[object, ...], str, Statements]]] = defaultdict(list)
    for case, found in traces.items():
        if not found or found.skipped:
            continue
        expense = case.measure != "time", case.multiprocess, sum(found.seconds)
        for function, statements in found.statements.items():
            name = function.partition(":")[2]
            ran = {(position, False) for position in statements if not case.compiles}
            ran |= {(position, True) for position in found.timed.get(function, ()) if case.is_timed}
            if "gate" in case.profiles:
                in_gate[name].update(ran)
            else:
                beyond[name].append((case.compiles, expense, classes.key(case), ran))

    adding: Adding = {}
    for name in (in_gate.keys() | beyond.keys()) - {"<module>"}:
        covered, adding[name] = in_gate[name], []
        while len(adding[name]) < MOST and (more := [c for c in beyond[name] if c[3] - covered]):
            *_, workload, ran = min(more, key=lambda c: (c[0], -len(c[3] - covered), c[1]))
            adding[name].append(workload)
            covered |= ran
    return adding


def merged(old: Adding, new: Adding, outside: set[str]) -> Adding:
    """Appends what is new, and keeps only the workloads that are still `outside` the gate profile.

    What other classes run is not stored, so this can list a workload that a whole run would not.
    """
    both = {name: [*old.get(name, ()), *new.get(name, ())] for name in old | new}
    return {name: [w for w in dict.fromkeys(row) if w in outside] for name, row in both.items()}


def check(names: Sequence[str], suite: Sequence[Case]) -> None:
    known = {case.workload[0] for case in suite}
    for name in set(names) - known:
        raise BenchError(f"The suite has no class {name}.{did_you_mean(name, known)}")
    versions.record(paths.SUITE, suite, same_work=False)
    # The brackets open a test's id, and the dot ends the class's name.
    wanted = f"not oldest and ({' or '.join(f'[{name}.' for name in names)})"
    tests = [f"tests/real/test_{name}.py" for name in ("workloads", "sizes")]
    pytest = [sys.executable, "-m", "pytest", "-q", "-m", "", "-k", wanted, *tests]
    if subprocess.run(pytest, cwd=paths.PROJECT).returncode:
        raise BenchError("Its checks did not pass, so its classes were not recorded.")


def record(names: Sequence[str]) -> None:
    suite = catalog.load(paths.SUITE)
    if names:
        check(names, suite)
    bench = Project.open(replace(settings.current(), repo="releases")).workbench()
    subject = bench.builder.build(bench.repo.commit("HEAD"))
    chosen = [case for case in bench.select("full", []) if case.workload[0] in names or not names]
    traces = run.footprints(bench, subject, chosen)
    index, adding = classes_used(traces), beyond_the_gate(traces)
    if names:
        present = {classes.key(case) for case in suite}
        outside = {classes.key(case) for case in suite if "gate" not in case.profiles}
        before = json.loads(classes.INDEX.read_text())
        index = {workload: used for workload, used in before.items() if workload in present} | index
        adding = merged(json.loads(classes.BEYOND_THE_GATE.read_text()), adding, outside)
    classes.INDEX.write_text(json.dumps(index, indent=0, sort_keys=True) + "\n")
    rows = (f"{json.dumps(name)}: {json.dumps(adding[name])}" for name in sorted(adding))
    classes.BEYOND_THE_GATE.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", metavar="CLASS", nargs="*", help="default: the whole suite")
    try:
        record(parser.parse_args().names)
    except BenchError as error:
        sys.exit(str(error))
