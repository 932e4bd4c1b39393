"""Checks that the gate leaves out no case whose work a generated edit changes.

Each edit changes one setting behind a random chain of holders. Most are made on the toy of the
tests, and the rest in the newest release of TorchRL. Exits 1 if any case was left out.
"""

import argparse
import importlib
import itertools
import multiprocessing
import os
import random
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import chains
import edit_trials
import pytest
from chains import Chain
from edit_trials import Outcome
from holders import Kind

from torchrl_bench.base import paths, settings
from torchrl_bench.project import Project

_ON_TOY = (Kind.PLAIN, Kind.OPAQUE, Kind.WIDE, Kind.OPAQUE)
_ON_TORCHRL = (Kind.TORCH, Kind.PLAIN, Kind.TORCH, Kind.OPAQUE, Kind.TORCH, Kind.WIDE)
_SHARING_A_TOY = 5


@dataclass(frozen=True)
class Batch:
    """Chains that share a base, and are edited one at a time."""

    real: bool
    drawn: Sequence[Chain]


def batches(seed: int, count: int, real: bool) -> Iterator[Batch]:
    rng = random.Random(f"{seed} {real}")
    size, kinds = (len(edit_trials.HOSTS), _ON_TORCHRL) if real else (_SHARING_A_TOY, _ON_TOY)
    for first, kind in zip(range(0, count, size), itertools.cycle(kinds)):
        yield Batch(real, chains.draw(rng, kind, range(first, min(count, first + size))))


def run(batch: Batch, toy_folder: Path) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as monkeypatch:
        if not batch.real:
            importlib.import_module("toy").Toy(toy_folder).enter(monkeypatch)
        bench = Project.open(replace(settings.current(), repo="releases")).workbench()
        release, folder = bench.builder.build(bench.repo.commit("HEAD")), Path(name)
        if batch.real:
            planted = edit_trials.on_torchrl(bench, release, batch.drawn)
        else:
            planted = edit_trials.on_toy(bench, release, batch.drawn, folder)
        with edit_trials.start(planted, folder) as trials:
            return [trials.edit([chain]) for chain in batch.drawn]


def _start_process(cores: "multiprocessing.Queue[int]") -> None:
    # Each engine would choose the same core.
    os.sched_setaffinity(0, [cores.get()])


def main(folder: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edits", nargs="?", type=int, default=500, help="default: 500")
    parser.add_argument("--real", type=int, metavar="N", help="so many on TorchRL (default: 1/12)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    real = min(args.edits, round(args.edits / 12) if args.real is None else args.real)
    work = [*batches(args.seed, real, True), *batches(args.seed, args.edits - real, False)]
    sys.path.append(str(paths.PROJECT / "tests"))
    if real < args.edits:
        importlib.import_module("toy").Toy(folder).create()
    cores: multiprocessing.Queue[int] = multiprocessing.Queue()
    for core in (usable := os.sched_getaffinity(0)):
        cores.put(core)
    rows, misses = defaultdict[str, list[Outcome]](list), 0
    with ProcessPoolExecutor(len(usable), initializer=_start_process, initargs=(cores,)) as pool:
        for batch, outcomes in zip(work, pool.map(run, work, [folder] * len(work)), strict=True):
            for chain, outcome in zip(batch.drawn, outcomes, strict=True):
                where = "TorchRL" if batch.real else "toy"
                rows[f"{where} | {chain.kind.value}"].append(outcome)
                if outcome.missed:
                    print(f"missed on {where}: {chain}", flush=True)
                    misses += 1
    print("| on | holders | edits | missed | unaffected cases | of them reached |")
    print("|---" * 6 + "|")
    for title, row in sorted(rows.items()):
        missed, needless = sum(bool(o.missed) for o in row), sum(len(o.needless) for o in row)
        unaffected = sum(outcome.cases - len(outcome.affected) for outcome in row)
        print(f"| {title} | {len(row)} | {missed} | {unaffected} | {needless} |")
    print(f"{misses} of {args.edits} missed")
    return bool(misses)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch) / "toy"))
