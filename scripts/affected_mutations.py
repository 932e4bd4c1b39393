"""Checks that the gate leaves out no case in which a seeded mutation takes effect.

Thousands of mutations go into one copy of the newest release, each as a probe. Every case of the
gate profile runs on it as `--whole-profile` would run it: set-up, a long run, counts, the pretend
GPU and the compiler. A slowdown that such a run finds must fire its probe. Of the mutations that
fired, 200 are then made one at a time and put to the gate's selection.
"""

import itertools
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import mutations
from edit_trials import copy_with
from mutations import Mutation

from torchrl_bench.base import settings
from torchrl_bench.calibration.commits import ScratchRepo
from torchrl_bench.environments.builds import Subject
from torchrl_bench.measure import engine
from torchrl_bench.measure.sides.lanes import ImportFailure
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.tracing import definitions
from torchrl_bench.measure.tracing.footprints import Footprint
from torchrl_bench.measure.tracing.tracer import Tracer
from torchrl_bench.measure.verdicts import long_run
from torchrl_bench.measure.workbench import Workbench
from torchrl_bench.process import launcher
from torchrl_bench.process.processes import Process, ProcessFailure
from torchrl_bench.project import Project
from torchrl_bench.repo import outline
from torchrl_bench.suite import catalog
from torchrl_bench.suite.catalog import Case
from torchrl_bench.worker.running import loading, paired_case
from torchrl_bench.worker.standalone import overlay

TOTAL, CANDIDATES, LONG_RUN_SECONDS = 200, 1500, 0.5
TRACED_ON_HEAD = 2
"""Of the cases that base's traces select, so many go through the second step too."""
AT_ONCE = 6
"""So many mutated builds are imported from one root process, which takes seconds to start."""
DEPENDENCIES = ("iniconfig", "termcolor", "toml")


def fired(bench: Workbench, oracle: Subject, cases: list[Case], log: Path) -> dict[int, set[Case]]:
    """The cases in which each probe fires."""
    found, suite = defaultdict(set), str(bench.suite)
    counts = catalog.unsampled_by_workload(c for c in bench.select("gate", []) if c.follows_timing)
    with launcher.launch(oracle, bench.suite, {mutations.LOG: str(log)}) as loaded:
        loaded.template.call(loading.whole_suite, suite)
        for case in cases:
            log.write_text("")
            try:
                with loaded.worker(case.cuda) as worker:
                    ready = worker.call(
                        paired_case.setup, suite, case.asv_id, paired_case.Options()
                    )
                    until = time.monotonic() + LONG_RUN_SECONDS
                    if isinstance(ready, paired_case.Skip):
                        continue
                    for _ in range(long_run.CALLS * (case.measure == "time")):
                        if time.monotonic() < until:
                            worker.call(paired_case.block, 1)
                    ids = [c.asv_id for c in counts.get(case.workload, [])]
                    worker.call(paired_case.figures, suite, [case.asv_id, *ids])
            except ProcessFailure as failure:
                print(f"{case.name} ended early: {str(failure).splitlines()[-1]}", file=sys.stderr)
            for number in log.read_text().split():
                found[int(number)].add(case)
    return found


def imports(root: Process, build: Subject, mutation: Mutation) -> bool:
    with suppress(ProcessFailure), root.fork() as fresh:
        fresh.call(overlay.activate, str(build.path))
        fresh.call(exec, f"import {outline.module_name(mutation.file)}")
        return True
    return False


def breaking(
    root: Process, base: Subject, heads: Iterable[tuple[Mutation, Subject]]
) -> Iterator[tuple[Mutation, Subject]]:
    """Those in which the mutated module no longer imports."""
    for mutation, head in heads:
        if not imports(root, head, mutation) and imports(root, base, mutation):
            yield mutation, head
        else:
            shutil.rmtree(head.path)


def left_out(
    tracer: Tracer, on_base: dict[Case, Footprint | None], needed: set[Case]
) -> tuple[set[Case], int]:
    """The needed cases that the gate leaves out, and the number that it traces on head."""
    try:
        tracer.check_imports()
    except ImportFailure:
        return set(), len(on_base)
    beside = set(tracer.change.beside(on_base))
    certain = {case for case, found in on_base.items() if tracer.change.may_reach(found)}
    quickest = sorted(
        needed & certain, key=lambda c: (sum(f.seconds) if (f := on_base[c]) else 0, c.name)
    )
    tried = [*quickest[:TRACED_ON_HEAD], *(needed & beside - certain)]
    missed = (needed - certain - beside) | (set(tried) - tracer.reached(tried).keys())
    return missed, len(certain | beside)


def main(folder: Path, patterns: list[str]) -> int:
    rng, chosen = random.Random(0), replace(settings.current(), repo="releases")
    releases = Project.open(chosen).workbench()
    scratch = ScratchRepo.create(folder / "rl", releases.repo, releases.repo.commit("HEAD"))
    bench = replace(releases, builder=replace(releases.builder, repo=scratch.repo))
    sources, cases = (
        outline.sources(folder / "rl"),
        catalog.distinct_work(bench.select("gate", patterns)),
    )
    planted = mutations.candidates(sources, CANDIDATES, rng)
    oracle = bench.builder.build(scratch.with_files(mutations.oracle(sources, planted)))
    where = {planted[n]: hit for n, hit in fired(bench, oracle, cases, folder / "fired").items()}
    where |= {mutation: set(cases) for mutation in planted if mutation.kind in mutations.MOVES}
    by_kind = defaultdict(list)
    for mutation in rng.sample([m for m in planted if m in where], len(where)):
        by_kind[mutation.kind].append(mutation)
    each = -(-(TOTAL - len(DEPENDENCIES)) // len(by_kind))
    swaps = [mutation for kind in mutations.SWAPS for mutation in by_kind[kind][:each]]
    prepared = mutations.edited(sources, swaps)
    base = bench.builder.build(scratch.with_files(prepared))

    def trials(root: Process) -> Iterator[tuple[str, str, Subject, set[Case]]]:
        declared = (scratch.repo.read(scratch.base, "pyproject.toml") or "").encode()
        for name in DEPENDENCIES:
            text = declared.replace(
                b"dependencies = [", b'dependencies = ["%b",' % name.encode(), 1
            )
            head = bench.builder.build(scratch.with_files(prepared | {"pyproject.toml": text}))
            assert head.content != base.content, f"The environment has {name} already"
            yield "dependency", name, head, set(cases)
        for kind, found in by_kind.items():
            heads: Iterator[tuple[Mutation, Subject]]
            heads = (
                (m, copy_with(base, mutations.edited(sources, swaps, m), folder)) for m in found
            )
            if kind in mutations.MOVES:
                heads = breaking(root, base, heads)
            chosen = itertools.islice(heads, each)
            while batch := dict(itertools.islice(chosen, AT_ONCE)):
                if kind not in mutations.MOVES:
                    # This only fills the cache. The gate finds out again which of them fail.
                    importer = definitions.Importer(bench.suite, bench.variables)
                    with closing(importer), suppress(ProcessFailure):
                        importer.of(list(batch.values()))
                for mutation, head in batch.items():
                    yield kind, f"{mutation.file} {mutation.name}", head, where[mutation]
                    shutil.rmtree(head.path)

    rows = defaultdict(list)
    host = launcher.Host(base.runtime, bench.suite, {})
    with host.start() as root, engine.start(bench, ()) as measuring:
        measuring.use(base, base)
        on_base = measuring.tracer.footprints(cases, Side.BASE)
        for kind, name, head, needed in trials(root):
            measuring.use(base, head)
            missed, selected = left_out(measuring.tracer, on_base, needed)
            measuring.progress.say(f"{kind}: {name}, {len(needed)} hit, {selected} selected")
            rows[kind].append((bool(missed), len(needed), selected))
            for case in sorted(missed, key=str)[:3]:
                print(f"missed: {kind} {name} in {case.name}", flush=True)
    print(f"| kind | mutations | missed | cases hit, median | selected of {len(cases)}, median |")
    print("|---" * 5 + "|")
    for kind, row in rows.items():
        misses, hit, picked = zip(*row, strict=True)
        medians = f"{statistics.median(hit):g} | {statistics.median(picked):g}"
        print(f"| {kind} | {len(row)} | {sum(misses)} | {medians} |")
    outcomes = [missed for row in rows.values() for missed, _, _ in row]
    print(f"{sum(outcomes)} of {len(outcomes)} missed")
    return any(outcomes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_folder:
        sys.exit(main(Path(scratch_folder), sys.argv[1:]))
