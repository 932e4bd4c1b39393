"""A speed-up, as evidence for a pull request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...base.progress import counted
from ...measure.verdicts.tally import CaseResult
from ...phrases import results as phrases
from ...phrases.amounts import rounded_down
from ...stats.decision import Verdict
from ..outcome import Outcome
from . import commands, wording

_MOST_ROWS = 4
HEADER = ("case", "base → head", "gain (95% interval)", "outputs")


class Gain(NamedTuple):
    """A row under HEADER. Its first two cells are untrusted text."""

    name: str
    figures: str
    gain: str
    outputs: str


@dataclass(frozen=True)
class SpeedUp:
    headline: str
    gains: Sequence[Gain]
    rest: str
    """A sentence on what the table leaves out, so that the pasted table does not mislead."""
    environment: Sequence[str]
    label: str
    command: str


def of(outcome: Outcome, here: bool) -> SpeedUp | None:
    """The faster cases, if any. Times precede sizes and counts, each by largest gain."""
    faster = outcome.having(Verdict.FASTER)
    if not (faster := sorted(faster, key=lambda result: not _is_time(result))):
        return None
    shown, times = faster[:_MOST_ROWS], list(filter(_is_time, faster))
    headline = counted("better figures in {} cases", len(faster))
    if times:
        headline = _times(times[0])
        headline = f"up to {headline}, in {len(times)} cases" if len(times) > 1 else headline
    left_out = {
        "{} more cases improved": len(faster) - len(shown),
        "{} cases got worse": len(outcome.having(Verdict.SLOWER, Verdict.BROKEN)),
        "outputs differ in {} other cases": sum(
            bool(result.outputs) and result not in shown for result in outcome.results
        ),
    }
    rest = ", ".join(counted(text, number) for text, number in left_out.items() if number)
    return SpeedUp(
        headline,
        [Gain(r.case.name, phrases.figures(r), _gain(r), _outputs(r)) for r in shown],
        f"Not in the table: {rest}." * bool(rest),
        [text for text in wording.environment(outcome) if "=" not in text],
        f"To measure the speed-up again, {wording.where_to_run(outcome)}",
        commands.in_any_clone(outcome, shown, working_tree=False, here=here),
    )


def _is_time(result: CaseResult) -> bool:
    return result.case.unit == "seconds" and bool(result.interval)


def _times(result: CaseResult) -> str:
    assert result.interval
    gain, word = 1 / result.interval.ratio, "fast" if _is_time(result) else "low"
    times = f"at least {rounded_down(gain)}" if phrases.bound(result) else f"{gain:.2f}"
    return f"{times} times as {word}"


def _gain(result: CaseResult) -> str:
    if not (found := result.interval):
        return ""
    spread = f" ({1 / found.high:.2f} to {1 / found.low:.2f})" * (found.low < found.high)
    return _times(result) + spread


def _outputs(result: CaseResult) -> str:
    return result.output_state if result.case.measure == "time" else ""
