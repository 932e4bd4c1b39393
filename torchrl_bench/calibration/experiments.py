"""Makes the commit of each trial, and records what the default gate, or stock asv, says of it."""

import re
from collections.abc import Iterator, Set
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..base import settings, shell
from ..base.errors import BenchError
from ..environments.builds import Builder
from ..environments.existing import ExistingRuntime
from ..measure.workbench import Workbench
from ..stats.decision import DEFAULT_FACTOR
from ..suite.catalog import Case, split_size
from . import continuous, dial, places, plants, survey
from .commits import ScratchRepo
from .harmless import EDITS
from .places import Place
from .plants import FAULT_TARGETS, FAULTS
from .rewriting import Function
from .survey import Timing
from .trials import HARMLESS, ONE_WITH_WORKERS_IN, SIZES, SLOWDOWN, Record, Trial

_NOT_THE_DEFAULT = ("PROFILE", "WHOLE_PROFILE", "NO_TESTS", "SUITE", "SCRIPT", "STOCK_CONTINUOUS")
_WITH_WORKERS = SIZES[SLOWDOWN] // ONE_WITH_WORKERS_IN
_SPARE = 4
"""The spare places of a trial with workers, in case its call does not wait for the planted work."""
_SHOWN = ("verdict", "ratio", "low", "high", "pairs", "seconds")


class _Head(NamedTuple):
    commit: str
    function: Function
    facts: Record


@dataclass
class Experiments:
    bench: Workbench
    scratch: ScratchRepo
    config: Path
    device: str = "cpu"
    _heads: dict[tuple[str, int], _Head] = field(default_factory=dict)

    def run(self, trial: Trial) -> Record:
        if (key := (trial.experiment, trial.serial)) not in self._heads:
            self._heads[key] = self._head(trial)
        head = self._heads[key]
        record = asdict(trial) | {"busy": trial.busy, "function": head.function.name}
        record |= {"at": head.function.key, **head.facts}
        return record | (self._stock if trial.tool == "stock" else self._gate)(trial, head)

    @cached_property
    def _builder(self) -> Builder:
        return replace(self.bench.builder, repo=self.scratch.repo)

    def _cases(self, profile: str) -> dict[str, Case]:
        timings = (case for case in self.bench.select(profile, ()) if case.measure == "time")
        return {case.name: case for case in timings if case.cuda == (self.device == "cuda")}

    @cached_property
    def timings(self) -> list[Timing]:
        cases = list(self._cases("gate").values())
        return survey.of(self._builder.build(self.scratch.base), self.bench.suite, cases)

    @cached_property
    def harmless(self) -> list[Place]:
        def fits(key: str, edit: str) -> object:
            return (function := self.scratch.at(key)) and EDITS[edit].apply(function)

        return places.harmless(self.timings, SIZES[HARMLESS], fits)

    def slowdowns(self, has_workers: bool, count: int) -> list[Place]:
        return places.slowdowns(self.timings, has_workers, count, self.scratch.at)

    def _commit(self, function: Function, text: str) -> str:
        return self.scratch.with_files({function.file: text.encode()})

    def _head(self, trial: Trial) -> _Head:
        if fault := FAULTS.get(trial.experiment):
            name = FAULT_TARGETS[(trial.serial + trial.shift // 2) % len(FAULT_TARGETS)]
            constructor = f"{name.partition('.')[0]}.__init__"
            function = self.scratch.named(constructor if fault.in_constructor else name)
            return _Head(
                self._commit(function, plants.after_each_call(function, fault.code)), function, {}
            )
        place = self.harmless[trial.serial] if trial.experiment == HARMLESS else self._sized(trial)
        function = self._function(place)
        if place.edit:
            text = EDITS[place.edit].apply(function) or ""
            share, most = places.worst(self.timings, place.function, place.steps)
        else:
            text = plants.busy_work(function, round(place.steps) - plants.STEPS_TO_START)
            others = [timing for timing in self.timings if timing is not place.timing]
            own = places.SLOWDOWN, place.timing.name
            share, most = max(own, places.worst(others, place.function, place.steps))
        facts = {"case": place.timing.name, "family": place.timing.family}
        facts |= {"edit": place.edit or f"{place.steps:.0f} steps", "most_affected": most}
        numbers = {"workers": place.timing.has_workers, "largest_share": round(share, 4)}
        numbers["share_error"] = round(place.error, 4)
        return _Head(self._commit(function, text), function, {**facts, **numbers})

    def _function(self, place: Place) -> Function:
        function = self.scratch.at(place.function)
        assert function
        return function

    def _candidates(self, serial: int) -> Iterator[Place]:
        """A trial's own place, and then others in case that one cannot be sized."""
        turn, rest = divmod(serial, ONE_WITH_WORKERS_IN)
        if rest == ONE_WITH_WORKERS_IN - 1:
            yield self.slowdowns(True, _WITH_WORKERS)[turn]
            yield from self.slowdowns(True, _SPARE * _WITH_WORKERS)[turn::_WITH_WORKERS]
        plain = self.slowdowns(False, SIZES[SLOWDOWN] - _WITH_WORKERS)
        yield plain[(serial - turn) % len(plain)]
        yield from self.slowdowns(False, 2 * len(plain))[serial:]

    def _sized(self, trial: Trial) -> Place:
        def sized(place: Place) -> Place | None:
            function, file = self._function(place), self.scratch.repo.path.with_name("dial")
            probe = self._commit(function, dial.planted(function, file))
            subject = self._builder.build(probe, like=self._builder.build(self.scratch.base))
            case = self._cases("gate")[place.timing.name]
            return dial.sized(place, subject, self.bench.suite, case, file)

        for place in filter(None, map(sized, self._candidates(trial.serial))):
            return place
        raise BenchError(
            "No slowdown could be tuned to its target size. Calibrate on a quieter machine."
        )

    def _continuous(
        self, trial: Trial, head: _Head, *options: str, **own: object
    ) -> continuous.Run:
        """Runs `asv continuous` with the user's environment, and default settings otherwise."""
        runtime, folder = self.bench.builder.runtime, self.scratch.repo.path
        values = dict.fromkeys(_NOT_THE_DEFAULT) | {
            "PYTHON": runtime.python if isinstance(runtime, ExistingRuntime) else None,
            "OFFLINE": runtime.prepared and runtime.prepared.folder,
            "JOBS": self.bench.jobs,
            "RESULTS": folder.with_name("results"),
        }
        return continuous.run(
            folder,
            *(self.scratch.base, head.commit, f"--config={self.config}", *options),
            reports=folder.with_name("report"),
            busy=trial.busy,
            variables={settings.PREFIX + k: str(v or "") for k, v in (values | own).items()},
        )

    def _is_caught(self, function: Function, slower: Set[str]) -> bool:
        """Only the gate profile is surveyed. Any other timing that is measured runs the edit."""
        timings = {name for name in slower if not re.search(r"\.(track|peakmem)_", name)}
        return bool(timings - {t.name for t in self.timings if function.key not in t.calls})

    def _gate(self, trial: Trial, head: _Head) -> Record:
        run = self._continuous(trial, head)
        results = [*run.report.get("cases", ()), *run.report.get("tests", ())]
        worse = [r for r in results if r["verdict"] in ("slower", "broken") and not r["advisory"]]
        record = {
            "exit_code": run.exit_code,
            "seconds": run.seconds,
            "summary": run.report.get("summary"),
        }
        if run.exit_code not in (0, 1) or run.report.get("error"):
            record["error"] = shell.tail(run.output, 12)
        if fault := FAULTS.get(trial.experiment):
            kinds = {cost["kind"] for result in worse for cost in result["hidden_costs"]}
            broken = any(result["verdict"] == "broken" for result in worse)
            record["caught"] = run.exit_code == 1 and bool(worse) and "error" not in record
            record["named"] = record["caught"] and (fault.kind in kinds if fault.kind else broken)
        elif trial.experiment == SLOWDOWN:
            slower = {split_size(r["name"])[0] for r in worse if r["verdict"] == "slower"}
            record["caught"] = run.exit_code == 1 and self._is_caught(head.function, slower)
        aimed_at = head.facts.get("case"), head.facts.get("most_affected")
        return record | {
            "blocking": _briefly(worse),
            "undecided": _briefly([r for r in results if r["verdict"] == "undecided"]),
            "aimed_at": _briefly([r for r in results if r["name"] in aimed_at]),
        }

    def _stock(self, trial: Trial, head: _Head) -> Record:
        """Stock asv cannot choose cases, so it gets the quick profile and the worst-hit case."""
        names = {*self._cases("quick"), head.facts["most_affected"]}
        options = [f"--factor={DEFAULT_FACTOR}", *(f"--bench={name}" for name in sorted(names))]
        run = self._continuous(trial, head, *options, STOCK_CONTINUOUS=1)
        rows = re.findall(r"^\| \+ .*\| +(\S+) +\| (.+?) *\|$", run.output, re.MULTILINE)
        slower = {name: ratio for ratio, name in rows}
        record = {"exit_code": run.exit_code, "seconds": run.seconds, "blocking": slower}
        if "SIGNIFICANTLY" not in run.output:
            return record | {"exit_code": 2, "error": shell.tail(run.output, 12)}
        caught = self._is_caught(head.function, slower.keys())
        return record | ({"caught": caught} if trial.experiment == SLOWDOWN else {})


def _briefly(results: list[Record]) -> dict[str, Record]:
    def brief(result: Record) -> Record:
        shown = {k: round(v, 4) if isinstance(v := result[k], float) else v for k in _SHOWN}
        kinds = [cost["kind"] for cost in result["hidden_costs"]]
        # The lines above the error are the process's output, with paths of this machine.
        more = {"kinds": kinds, "note": shell.tail(result["note"] or "", 1)}
        return shown | {key: value for key, value in more.items() if value}

    return {result["name"]: brief(result) for result in results}
