"""The result of a whole gate run, and its overall verdict."""

from collections import Counter
from dataclasses import dataclass, field

from ..base.sharding import Shard
from ..environments.differences import Difference
from ..measure.tally import CaseResult
from ..repo.commit import Commit
from ..repo.edits import Unmeasured
from ..stats.decision import Verdict
from . import evidence
from .attribution import Attribution
from .evidence import NOT_COMPARED

EXIT_CODES = {"pass": 0, "fail": 1, "error": 2}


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
    """The changed lines that no compared case runs."""
    differences: tuple[Difference, ...] = ()
    """Between the sides' environments."""
    attributions: dict[str, Attribution] = field(default_factory=dict)
    """By case name."""
    quick: bool = False
    remedy: str = "Raise --budget, or select fewer cases with -b."
    """How the command that was typed would get more pairs."""

    def having(self, *verdicts: Verdict) -> list[CaseResult]:
        """The results with these verdicts, worst first."""
        found = [result for result in self.results if result.verdict in verdicts]

        def rank(result: CaseResult) -> tuple[int, float]:
            ratio = result.interval.ratio if result.interval else 1
            return list(Verdict).index(result.verdict), -max(ratio, 1 / ratio)

        return sorted(found, key=rank)

    @property
    def blocking(self) -> list[CaseResult]:
        undecided = [Verdict.UNDECIDED] if self.strict else []
        return [
            r for r in self.having(Verdict.BROKEN, Verdict.SLOWER, *undecided) if not r.accepted
        ]

    @property
    def decided_nothing(self) -> bool:
        """Whether no case was compared. If timings were selected, only they count."""
        # What the change reaches may include timings that cannot run here.
        ran = [r for r in self.results if not self.left_out or r.verdict not in NOT_COMPARED]
        deciding = evidence.timings(ran) or ran
        # A shard may happen to get only skips. That is for the merged run to judge.
        idle_shard = self.shard and all(r.verdict in NOT_COMPARED for r in deciding)
        lacking = all(
            r.verdict in NOT_COMPARED or (r.verdict is Verdict.UNDECIDED and not r.interval)
            for r in deciding
        )
        regressed = any(not r.accepted for r in self.having(Verdict.BROKEN, Verdict.SLOWER))
        return lacking and not (self.identical or idle_shard or self.reaches_nothing or regressed)

    @property
    def reaches_nothing(self) -> bool:
        """Whether the change reaches no case that runs on both sides."""
        return bool(self.left_out) and all(r.verdict in NOT_COMPARED for r in self.results)

    @property
    def missing_evidence(self) -> tuple[str, ...]:
        """Why this run cannot pass, whatever its verdicts. Each reason names its remedy."""
        if self.error or self.head_error:
            return ()
        reasons = tuple(evidence.missing(self.results, self.factor, self.remedy))
        if self.decided_nothing and not reasons:
            if evidence.timings(self.having(Verdict.UNDECIDED)):
                return (f"Sampling ended before a timing was decided. {self.remedy}",)
            return ("No timing could be compared on both sides. The cases' notes say why.",)
        return reasons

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
        """The first line of every report, free of the user's text."""
        timings = evidence.timings(self.results)
        decided = sum(r.verdict not in evidence.NOT_DECIDED for r in timings)
        text = f"{self._counts}. {decided} of {len(timings)} timings decided."
        if self.left_out:
            text += f" {len(self.left_out)} unaffected cases left out."
        if lines := sum(len(function.lines) for function in self.unmeasured):
            text += f" No measured case runs {lines} of the changed lines."
        return text

    @property
    def _counts(self) -> str:
        if self.error:
            return "No comparison was possible"
        if self.head_error:
            return "Head does not build or import"
        if self.identical:
            return "TorchRL and its dependencies are byte-identical, so nothing was measured"
        if self.reaches_nothing and not self.shard:
            return "The change reaches no case that runs, so nothing was measured"
        words = Counter(result.word for result in self.having(*Verdict))
        counts = ", ".join(f"{count} {word}" for word, count in words.items())
        if self.shard:
            counts = f"Shard {self.shard}: {counts or 'no cases'}"
        if accepted := sum(result.accepted for result in self.results):
            counts += f" ({accepted} accepted)"
        if differing := sum(bool(result.outputs) for result in self.results):
            counts += f". Outputs differ in {differing}"
        if suspects := sum(result.is_suspect(self.factor) for result in self.results):
            counts += f". Sampling ended before it could confirm {suspects} that looked slower"
        return f"No case was decided: {counts}" if self.decided_nothing else counts
