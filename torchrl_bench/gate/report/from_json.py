"""Reads report.json back into an outcome. The file is untrusted, so every field is checked."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...base.errors import BenchError
from ...base.sharding import Shard
from ...environments.differences import Difference
from ...measure.growth.check import Growth
from ...measure.profiling.causes import Causes
from ...measure.sides.process_pair import Side
from ...measure.verdicts.tally import CaseResult, Count, HiddenCost
from ...repo.commit import Commit
from ...repo.edits import Unmeasured
from ...stats.decision import Interval, Verdict
from ...suite import kinds
from ...suite.catalog import Case, Judged, split_size
from ..attribution import Attribution
from ..outcome import ChangedLines, Outcome

_MOST_BYTES = 20_000_000
_Ratio = Annotated[float, Field(gt=1e-30, lt=1e30)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _Case(_Strict):
    name: str
    profile: str
    verdict: Verdict
    ratio: _Ratio | None
    low: _Ratio | None
    high: _Ratio | None
    accepted: bool
    log_ratios: tuple[Annotated[float, Field(gt=-100, lt=100)], ...]
    seconds: float
    base: float | None
    unit: str
    note: str | None
    causes: Causes | None
    counts: tuple[Count, ...]
    output_difference: str | None
    # Reports of earlier releases lack the fields that have a default.
    head: float | None = None
    floor: float = 0
    outputs: str = ""
    rate: str | None = None
    own_factor: float | None = Field(default=None, gt=1)
    factor_reason: str | None = None
    accepted_for: str | None = None
    # Reports show this text unescaped, so it may hold nothing that Markdown would act on.
    advisory: str | None = Field(default=None, pattern=r"^[A-Za-z0-9 ,'-]*$", max_length=200)
    hidden_costs: tuple[HiddenCost, ...] = ()
    suspicion: str | None = None
    cut_short: bool = False
    only_measure: bool = False
    judged: Judged = Judged.SAMPLED
    samples: dict[Side, tuple[float, ...]] = {}
    attribution: Attribution | None = None
    size: dict[str, int] = {}
    growth: Growth | None = None

    def result(self, kind: kinds.BenchmarkKind = kinds.WORKLOAD) -> CaseResult:
        profiles = ("full",) if self.profile == "full" else (self.profile, "gate")
        interval = None
        if self.ratio and self.low and self.high:
            interval = Interval(self.ratio, self.low, self.high)
        name, size = split_size(self.name) if self.size else (self.name, ())
        point = re.fullmatch(r"([^(]*)\((.+)\)", name, re.DOTALL)
        benchmark, params = (point[1], point[2].split(", ")) if point else (name, [])
        return CaseResult(
            Case(
                benchmark,
                tuple(params),
                0,
                profiles,
                "",
                self.unit,
                0,
                False,
                self.judged,
                self.floor,
                kind=kind,
                size=size,
                rate=self.rate or "",
                own_factor=self.own_factor,
                factor_reason=self.factor_reason or "",
            ),
            self.verdict,
            interval,
            self.log_ratios,
            self.base,
            note=self.note or "",
            accepted=self.accepted,
            accepted_for=self.accepted_for or "",
            advisory=self.advisory or "",
            causes=self.causes,
            counts=self.counts,
            outputs=self.output_difference or "",
            equal=self.outputs == "equal",
            seconds=self.seconds,
            head=self.head,
            samples=self.samples,
            cut_short=self.cut_short,
            only_measure=self.only_measure,
            hidden_costs=self.hidden_costs,
            suspicion=self.suspicion or "",
        )


class _Report(_Strict):
    version: Literal[1]
    verdict: Literal["pass", "fail", "error"]
    error: str | None
    identical: bool
    factor: float = Field(gt=1)
    strict: bool
    seconds: float
    base: Commit | None
    head: Commit | None
    shard: Shard | None
    settings: dict[Annotated[str, Field(pattern=r"^TORCHRL_[A-Z_]+$")], str]
    notes: tuple[str, ...]
    cases: list[_Case]
    quick: bool = False
    left_out: tuple[str, ...] = ()
    sizes_checked: tuple[str, ...] = ()
    unmeasured: tuple[Unmeasured, ...] = ()
    differences: tuple[Difference, ...] = ()
    changed_lines: ChangedLines = ChangedLines()
    tests: list[_Case] = []
    tests_left_out: dict[str, str] = {}


def read(file: Path) -> Outcome:
    if not file.is_file() or file.stat().st_size > _MOST_BYTES:
        raise BenchError(f"{file} is no report: it is missing, or too large.")
    try:
        report = _Report.model_validate_json(file.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise BenchError(
            f"{file} is damaged, or is no report ({where}: {first['msg']}). Run its gate again."
        ) from None
    if (report.cases or report.tests) and not (report.base and report.head):
        raise BenchError(f"{file} has cases and no commits. Run its gate again.")
    error_text, of_head = report.error or "", report.verdict == "fail"
    return Outcome(
        report.factor,
        report.base,
        report.head,
        tuple(case.result() for case in report.cases),
        strict=report.strict,
        quick=report.quick,
        identical=report.identical,
        error="" if of_head else error_text,
        head_error=error_text if of_head else "",
        notes=report.notes,
        seconds=report.seconds,
        variables=report.settings,
        shard=report.shard,
        left_out=report.left_out,
        sizes_checked=report.sizes_checked,
        growth={case.name: case.growth for case in report.cases if case.growth},
        unmeasured=report.unmeasured,
        lines=report.changed_lines,
        tests=tuple(test.result(kinds.TEST) for test in report.tests),
        tests_left_out=report.tests_left_out,
        differences=report.differences,
        attributions={case.name: case.attribution for case in report.cases if case.attribution},
    )
