"""The result of a whole gate run, and its overall verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..base.progress import counted
from ..base.sharding import Shard
from ..environments.differences import Difference
from ..measure.growth.check import Growth
from ..measure.verdicts.tally import CaseResult
from ..repo.commit import Commit
from ..repo.edits import Unmeasured
from ..stats.decision import NOT_COMPARED, Verdict
from . import evidence
from .attribution import Attribution

EXIT_CODES = {"pass": 0, "fail": 1, "error": 2}
BASES_VERSION = "Both sides ran base's version of this test."
UNREACHED_FAILURE = "fails on base, and the change does not reach it"
"""Marks the notes that do not concern the change."""


@dataclass(frozen=True)
class ChangedLines:
    """Counts of changed statements. Cases time the total, less the tests' and the unmeasured."""

    total: int = 0
    by_tests: int = 0
    on_head_only: int = 0
    """Statements that are timed only by tests which base cannot run."""
    elsewhere: int = 0
    """Statements in functions that no case named with -b enters. `total` leaves them out."""


@dataclass(frozen=True)
class Outcome:
    factor: float
    base: Commit | None = None
    head: Commit | None = None
    results: tuple[CaseResult, ...] = ()
    strict: bool = False
    identical: bool = False
    error: str = ""
    """Why no comparison was possible."""
    head_error: str = ""
    """Why head does not build or import."""
    notes: tuple[str, ...] = ()
    seconds: float = 0
    variables: dict[str, str] = field(default_factory=dict)
    """The settings that reproducing a finding needs."""
    shard: Shard | None = None
    left_out: tuple[str, ...] = ()
    """The names of the cases that were not measured, since the change does not reach them."""
    unmeasured: tuple[Unmeasured, ...] = ()
    """The changed lines that neither a compared case nor a test times."""
    lines: ChangedLines = ChangedLines()
    tests: tuple[CaseResult, ...] = ()
    """The repository's tests and new benchmarks. Only a suspect one needs a verdict for a pass."""
    tests_left_out: Mapping[str, str] = field(default_factory=dict)
    """Why each test or file was left out."""
    differences: tuple[Difference, ...] = ()
    """The differences between the sides' environments."""
    attributions: dict[str, Attribution] = field(default_factory=dict)
    """By case name."""
    growth: dict[str, Growth] = field(default_factory=dict)
    """By the name of each case that changed at another size than its own."""
    sizes_checked: tuple[str, ...] = ()
    """The cases whose growth was looked at, each named at the largest size that both sides ran."""
    quick: bool = False
    remedy: str = "Raise --budget, or select fewer cases with -b."
    """Advice on how to get more pairs, worded for the command that the user typed."""

    def having(self, *verdicts: Verdict) -> list[CaseResult]:
        """The cases and tests with these verdicts, worst first."""
        found = [result for result in (*self.results, *self.tests) if result.verdict in verdicts]

        def rank(result: CaseResult) -> tuple[int, float]:
            ratio = result.interval.ratio if result.interval else 1
            return list(Verdict).index(result.verdict), -max(ratio, 1 / ratio)

        return sorted(found, key=rank)

    @property
    def factor_of_tests(self) -> float:
        return max([self.factor, *(test.factor(self.factor) for test in self.tests)])

    @cached_property
    def blocking(self) -> list[CaseResult]:
        def blocks(result: CaseResult) -> bool:
            if result.verdict is Verdict.UNDECIDED:
                may_be_slower = result not in self.tests or evidence.may_be_far_slower(result)
                return self.strict and may_be_slower and not (result.accepted or result.advisory)
            is_slower_test = result.verdict is Verdict.SLOWER and result in self.tests
            return result.fails and (evidence.is_far_slower(result) or not is_slower_test)

        return list(filter(blocks, self.having(*Verdict)))

    @cached_property
    def decided_nothing(self) -> bool:
        """Whether no case was compared. If timings were selected, only they count."""
        # What the change reaches may include timings that cannot run here.
        ran = [r for r in self.results if not self.left_out or r.verdict not in NOT_COMPARED]
        deciding = evidence.timings(ran) or ran
        # A shard may happen to get only skipped cases. The merged run judges whether that matters.
        idle_shard = self.shard and all(r.verdict in NOT_COMPARED for r in deciding)
        lacking = all(
            r.verdict in NOT_COMPARED or (r.verdict is Verdict.UNDECIDED and not r.interval)
            for r in deciding
        )
        regressed = any(r.verdict is not Verdict.UNDECIDED for r in self.blocking)
        # If the packages are the same, base can only be skipping cases that need head's new code.
        all_new = deciding and all(r.is_new for r in deciding) and not self.differences
        all_skipped = all(r.verdict is Verdict.SKIPPED for r in deciding)
        removed = all_skipped and any(r.is_removed for r in deciding)
        excused = self.identical or idle_shard or self.reaches_nothing or all_new or removed
        return lacking and not (excused or regressed)

    @property
    def reaches_nothing(self) -> bool:
        """Whether the change reaches no case that runs on both sides."""
        return bool(self.left_out) and all(r.verdict in NOT_COMPARED for r in self.results)

    @cached_property
    def missing_evidence(self) -> tuple[str, ...]:
        """Why this run cannot pass, whatever its verdicts. Each reason names its remedy."""
        if self.error or self.head_error or any(result.fails for result in self.results):
            return ()
        reasons = tuple(evidence.missing(self.results, self.factor, self.remedy))
        if self.decided_nothing and not reasons:
            if any(r.verdict is Verdict.UNDECIDED for r in evidence.timings(self.results)):
                reasons = (f"Sampling ended before a timing was decided. {self.remedy}",)
            else:
                reasons = ("No timing could be compared on both sides. The cases' notes say why.",)
        # Once a test fails the gate, the others get no more pairs.
        tests = () if any(r in self.tests for r in self.blocking) else self.tests
        return (*reasons, *evidence.missing_of_tests(tests, self.tests_left_out))

    @property
    def verdict(self) -> str:
        if self.head_error:
            return "fail"
        if self.error or self.decided_nothing:
            return "error"
        return "fail" if self.blocking else "error" if self.missing_evidence else "pass"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def summary(self) -> str:
        """The first line of every report. It contains no text from the user."""
        if self.error:
            return "No comparison was possible."
        if self.head_error:
            return "Head does not build or import."
        timings = evidence.timings(self.results)
        decided = sum(r.verdict not in evidence.NOT_DECIDED for r in timings)
        sentences = (
            f"{self._counts}.",
            f"{decided} of {len(timings)} timings decided." * bool(timings),
            f"{len(self.left_out)} unaffected cases left out." * bool(self.left_out),
            f"Of the repository's tests: {_by_verdict(self.tests)}." * bool(self.tests),
            "The repository's tests crashed." * (evidence.ALL_TESTS in self.tests_left_out),
            self._lines,
        )
        return " ".join(filter(None, sentences))

    @property
    def _lines(self) -> str:
        unmeasured, lines = sum(len(function.lines) for function in self.unmeasured), self.lines
        if not (total := lines.total + lines.elsewhere):
            return counted("Nothing measures {} changed lines.", unmeasured) * bool(unmeasured)
        parts = {
            "cases time {}": lines.total - unmeasured - lines.by_tests - lines.on_head_only,
            "tests compare {}": lines.by_tests,
            "tests time {} on head alone": lines.on_head_only,
            "nothing measures {}": unmeasured,
            "the named cases leave out {}": lines.elsewhere,
        }
        told = ", ".join(text.format(count) for text, count in parts.items() if count)
        return f"Of {counted('{} changed lines', total)}, {told}."

    @property
    def _counts(self) -> str:
        if self.identical:
            return "TorchRL and its dependencies are byte-identical, so nothing was measured"
        if self.reaches_nothing and not self.shard:
            so = ", so nothing was measured" * (not self.tests)
            if removed := sum(result.is_removed for result in self.results):
                so += f" ({removed} removed)"
            return f"The change reaches no case that runs{so}"
        counts = _by_verdict(self.results)
        if self.shard:
            counts = f"Shard {self.shard}: {counts or 'no cases'}"
        if differing := sum(bool(result.outputs) for result in self.results):
            counts += f". Outputs differ in {differing}"
        if suspects := sum(result.is_suspect(self.factor) for result in self.results):
            counts += f". Sampling ended before it could confirm {suspects} that looked slower"
        return f"No case was decided: {counts}" if self.decided_nothing else counts


def _by_verdict(results: Sequence[CaseResult]) -> str:
    ordered = sorted(results, key=lambda result: list(Verdict).index(result.verdict))
    by_word: dict[str, list[CaseResult]] = {}
    for result in ordered:
        by_word.setdefault(result.word, []).append(result)
    return ", ".join(f"{len(some)} {word}{_among(some)}" for word, some in by_word.items())


def _among(results: Sequence[CaseResult]) -> str:
    numbers = {
        "not sampled": sum(result.is_unsampled for result in results),
        "accepted": sum(result.accepted for result in results),
        "not blocking": sum(bool(result.advisory) and not result.accepted for result in results),
    }
    told = ", ".join(f"{number} {what}" for what, number in numbers.items() if number)
    return f" ({told})" * bool(told)
