"""Gates edits that are slight at the suite's size and dear at a user's, and their harmless twins.

Each plant goes into a function that is drawn by a seed, and does work in proportion to a size that
the function's arguments show. The same command resumes.
"""

import argparse
import itertools
import json
import random
import statistics
import tempfile
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from torchrl_bench.base import paths, settings, store
from torchrl_bench.calibration import continuous
from torchrl_bench.calibration.commits import ScratchRepo
from torchrl_bench.calibration.rewriting import Function
from torchrl_bench.environments.builds import Builder
from torchrl_bench.measure.sides import cap
from torchrl_bench.process import launcher
from torchrl_bench.process.launcher import Launcher
from torchrl_bench.process.processes import Process, ProcessFailure
from torchrl_bench.project import Project
from torchrl_bench.suite.catalog import Axis, Case
from torchrl_bench.worker.running import paired_case

PLANTS = 30
SLIGHT, DEAR = 0.018, 1.4
"""The shares of a call that are aimed at. They leave room for error, below 2% and above 100%."""
_MOST_OF_A_PLANT, _MOST_OF_A_TWIN = 1e9, 1e6
"""Amounts of work. For a tensor they are bytes, and a twin's must not raise a peak by much."""
_SECONDS_TO_READ_A_SIZE = 3e-6
_LONGEST_SET_UP = 5
_BYTES = ".element_size() *"
_ABOVE = "import torch as _torch\nfrom torch.compiler import is_dynamo_compiling as _is_traced"
_PLANT = """if not _is_traced():
    try:
        {reading}
    except Exception:
        _n = 0
    if _amount := int({amount}):
{code}"""
_MASK = "_steps = _torch.arange(int(_amount**0.5))\n(_steps[:, None] > _steps).any()"


class Kind(NamedTuple):
    code: str
    power: int
    axes: tuple[str, ...] = ()
    """Parts of the names of the axes that it is for. Empty for any."""
    copies: bool = False


KINDS = {
    "square of the batch": Kind(_MASK, 2, ("batch", "envs", "trajectories")),
    "square of the length": Kind(_MASK, 2, ("length", "steps")),
    "work for the whole capacity": Kind(
        "_torch.zeros(_amount, dtype=_torch.bool).any()", 1, ("capacity", "fill")
    ),
    "copies of images": Kind(
        "_tensor.expand(max(1, _amount // _tensor.nbytes), *_tensor.shape).clone()", 1, copies=True
    ),
    "Python loop over items": Kind("for _item in range(_amount):\n    pass", 1),
    "Python loop over pairs of items": Kind("for _item in range(_amount):\n    pass", 2),
}


class Look(NamedTuple):
    """One call of a case on base."""

    seconds: float
    seen: dict[str, list[dict[str, int]]]


_LOOK = TypeAdapter[Look | None](Look | None)


@dataclass(frozen=True)
class Plant:
    kind: str
    case: str
    axis: str
    at: str
    size: str
    """The expression that gives the size in that function."""
    scale: float
    twin_scale: float
    own_share: float
    """What it adds to the timing that suffers most at the suite's size, by its code's own time."""
    real_ratio: float = 0
    """What it does to its case at the user's size, by timing both commits."""

    def text(self, function: Function, is_twin: bool) -> str:
        kind = KINDS[self.kind]
        reading = f"_n = {self.size}"
        if kind.copies:
            reading += f"; _tensor = {self.size.partition(_BYTES)[0]}"
        code = textwrap.indent(kind.code, " " * 8)
        amount = f"{self.twin_scale if is_twin else self.scale:.4g} * _n ** {kind.power}"
        if is_twin:
            # Its scale is from calls, and a set-up may pass a whole buffer through the function.
            amount = f"min({amount}, {_MOST_OF_A_TWIN:g})"
        planted = _PLANT.format(reading=reading, amount=amount, code=code)
        return function.with_first(planted, _ABOVE)


@contextmanager
def probe(side: Launcher) -> Iterator[Process]:
    with side.worker(cuda=False) as worker:
        worker.call(exec, f"import sys; sys.path.append({str(Path(__file__).resolve().parent)!r})")
        yield worker


def look(side: Launcher, case: Case) -> Look | None:
    """None if the case skips, fails or takes too long."""
    with suppress(ProcessFailure), probe(side) as worker, cap.holding(worker):
        options = paired_case.Options(timing=True)
        arguments = str(side.host.suite), case.asv_id, options
        ready = worker.call(paired_case.setup, *arguments, timeout=_LONGEST_SET_UP)
        if not isinstance(ready, paired_case.Skip):
            seconds = worker.call_named("growth_probe.seconds_of_a_call")
            seen = worker.call_named("growth_probe.sizes_seen", str(side.subject.path))
            return Look(seconds, seen)
    return None


@dataclass
class Draw:
    scratch: ScratchRepo
    builder: Builder
    base: Launcher
    cases: list[Case]
    folder: Path
    """Keeps the looks, which take minutes in all."""
    chance: random.Random = field(default_factory=lambda: random.Random(0))
    looks: dict[Case, Look | None] = field(default_factory=dict)

    @cached_property
    def own(self) -> dict[Case, Look]:
        return {case: found for case in self.cases if (found := self._look_at(case))}

    @cached_property
    def costs(self) -> dict[str, tuple[float, float]]:
        """For each kind: the seconds to start, and those for each unit of work."""
        with probe(self.base) as worker:
            return {
                name: (
                    worker.call_named("growth_probe.seconds_of", kind.code, 1),
                    worker.call_named("growth_probe.seconds_of", kind.code, 4_000_000) / 4e6,
                )
                for name, kind in KINDS.items()
            }

    def plants(self) -> Iterator[Plant]:
        """The kinds take turns, and each goes to the family that has had the fewest."""
        families, places = Counter[str](), set[str]()
        axes = [(case, axis) for case in self.own for axis in case.axes]
        left = {
            name: [
                (case, axis)
                for case, axis in self.chance.sample(axes, len(axes))
                if not kind.axes or any(part in axis.name for part in kind.axes)
            ]
            for name, kind in KINDS.items()
        }
        for name in itertools.takewhile(lambda _: any(left.values()), itertools.cycle(KINDS)):
            while left[name]:
                case, axis = min(left[name], key=lambda pair: families[pair[0].family])
                left[name].remove((case, axis))
                options = [p for p in self._options(name, case, axis) if p.at not in places]
                if options and (plant := self._timed(self.chance.choice(options), case, axis)):
                    families[case.family] += 1
                    places.add(plant.at)
                    left[name].append((case, axis))
                    yield plant
                    break

    def _at_real_size(self, case: Case, axis: Axis, kind: Kind) -> Look | None:
        """A large size is dear to try, so a small one first says whether a plant can fit."""
        # An image has two sides.
        room = (axis.real / axis.own) ** (2 if kind.copies else kind.power) * SLIGHT / DEAR
        if room < 0.5 or (kind.copies and axis.name not in ("observations", "image_size")):
            return None
        own, between = self.own[case].seconds, min(axis.real, 8 * axis.own)
        if not (near := self._look_at(case.at(axis.name, between))):
            return None
        likely = own + max(0, near.seconds - 1.2 * own) * axis.real / between
        if likely > min(cap.CALL_SECONDS, 2 * room * own):
            return None
        return self._look_at(case.at(axis.name, axis.real))

    def _look_at(self, case: Case) -> Look | None:
        if case not in self.looks:
            file = self.folder / store.key(case.name)
            if not file.exists():
                store.save(file, _LOOK, look(self.base, case))
            self.looks[case] = store.load(file, _LOOK)
        return self.looks[case]

    def _options(self, name: str, case: Case, axis: Axis) -> Iterator[Plant]:
        kind, (start, unit) = KINDS[name], self.costs[name]
        if not (real := self._at_real_size(case, axis, kind)):
            return

        def amounts(found: Look, at: str, size: str) -> list[int]:
            return [call.get(size, 0) ** kind.power for call in found.seen.get(at, ())]

        def share(found: Look, at: str, size: str, scale: float) -> float:
            each = (int(scale * amount) for amount in amounts(found, at, size))
            seconds = sum(_SECONDS_TO_READ_A_SIZE + (start + unit * n if n else 0) for n in each)
            return seconds / found.seconds

        known = [found for found in self.looks.values() if found]
        for at, calls in sorted(real.seen.items()):
            if not self._can_edit(at):
                continue
            for size in sorted(s for s in calls[0] if calls[0][s] and (_BYTES in s) == kind.copies):
                most = max(amounts(real, at, size))
                scale = DEAR * real.seconds / unit / sum(amounts(real, at, size))
                own = max(share(found, at, size, scale) for found in self.own.values())
                # A copy is whole, however small a share of it is asked for.
                is_whole = not kind.copies or scale >= 1
                if own < SLIGHT and scale * most < _MOST_OF_A_PLANT and is_whole:
                    worst = max(share(found, at, size, scale) for found in known)
                    twin = min(scale * SLIGHT / worst, _MOST_OF_A_TWIN / most)
                    yield Plant(name, case.name, axis.name, at, size, scale, twin, round(own, 4))

    def _can_edit(self, at: str) -> bool:
        """A size is read through properties and special methods, which must not read it in turn."""
        function = self.scratch.at(at)
        if not function or function.node.name.startswith("__"):
            return False
        return not any("property" in getattr(d, "id", "") for d in function.node.decorator_list)

    def _timed(self, plant: Plant, case: Case, axis: Axis) -> Plant | None:
        subject = self.builder.build(commit(self.scratch, plant), like=self.base.subject)
        with launcher.launch(subject, self.base.host.suite) as side:
            head, base = look(side, real := case.at(axis.name, axis.real)), self.looks[real]
        ratio = head.seconds / base.seconds if head and base else 0
        return replace(plant, real_ratio=round(ratio, 2)) if ratio > 2 else None


def commit(scratch: ScratchRepo, plant: Plant, is_twin: bool = False) -> str:
    function = scratch.at(plant.at)
    assert function
    return scratch.with_files({function.file: plant.text(function, is_twin).encode()})


def gate(scratch: ScratchRepo, plant: Plant, is_twin: bool, reports: Path) -> dict[str, Any]:
    head = commit(scratch, plant, is_twin)
    run = continuous.run(scratch.repo.path, scratch.base, head, reports=reports)
    (reports / "output.txt").write_text(run.output)
    worse = [c for c in run.report.get("cases", ()) if c["verdict"] in ("slower", "broken")]
    at_a_size = [case["name"] for case in worse if case["size"]]
    return {"exit_code": run.exit_code, "seconds": run.seconds, "at_a_size": at_a_size}


def table(runs: list[tuple[Plant, bool, dict[str, Any]]]) -> str:
    rows = [
        "| kind | caught at another size | failed otherwise | twins that pass |",
        "|---" * 4 + "|",
    ]
    for name in *KINDS, "all":
        of_kind = [(twin, run) for plant, twin, run in runs if name in (plant.kind, "all")]
        plants, twins = ([run for twin, run in of_kind if twin is which] for which in (False, True))
        failed = Counter(bool(run["at_a_size"]) for run in plants if run["exit_code"] == 1)
        passed = sum(run["exit_code"] == 0 for run in twins)
        caught = f"{failed[True]} of {len(plants)} | {failed[False]}"
        rows.append(f"| {name} | {caught} | {passed} of {len(twins)} |")
    medians = (statistics.median(r["seconds"] for r in each) for each in (plants, twins) if each)
    return "\n".join(rows) + "\n\nMedian seconds of plants and of twins: " + str(list(medians))


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--repo", default="releases", help="a clone of pytorch/rl")
    option("--out", type=paths.from_user, required=True, help="the folder for plants and reports")
    option("--plants", type=int, default=PLANTS, help="gate only so many of the plants and twins")
    args = parser.parse_args()
    bench = Project.open(replace(settings.current(), repo=args.repo)).workbench()
    source, drawn = bench.builder.repo, args.out / "plants.json"
    scratch = ScratchRepo.create(folder / "rl", source, source.commit("HEAD"))
    if not drawn.exists():
        builder = replace(bench.builder, repo=scratch.repo)
        timings = [c for c in bench.select("gate", ()) if c.measure == "time"]
        cases = [case for case in timings if not case.needs_whole_machine]
        with store.measuring(), launcher.launch(builder.build(scratch.base), bench.suite) as base:
            base.prepare(bench.suite)
            draw = Draw(scratch, builder, base, cases, args.out / "looks")
            plants = itertools.islice(draw.plants(), PLANTS)
            drawn.write_text(json.dumps(list(map(asdict, plants)), indent=1))
    runs = []
    for number, fields in enumerate(json.loads(drawn.read_text())[: args.plants]):
        for is_twin in False, True:
            plant, done = Plant(**fields), args.out / f"{'twin' if is_twin else 'plant'}-{number}"
            if not done.exists():
                (running := args.out / "running").mkdir(exist_ok=True)
                found = gate(scratch, plant, is_twin, running)
                (running / "run.json").write_text(json.dumps(found))
                running.rename(done)
                print(done.name, plant.kind, plant.case, found, flush=True)
            runs.append((plant, is_twin, json.loads((done / "run.json").read_text())))
    print(table(runs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_folder:
        main(Path(scratch_folder))
