"""The phrases for two sides whose environments differ."""

import shlex

from ...measure.sides.process_pair import Side
from ...measure.verdicts.tally import CaseResult
from ...stats.decision import Verdict
from ..attribution import Effect
from ..outcome import Outcome

_MOST_DIFFERENCES = 8
_CULPRITS = {
    ("torchrl",): "TorchRL made it slower.",
    ("dependencies",): "The dependencies made it slower.",
    ("torchrl", "dependencies"): "TorchRL and the dependencies both made it slower.",
    (): "Neither TorchRL nor the dependencies alone is confirmed to make it slower.",
}


def differences(outcome: Outcome) -> list[str]:
    """Texts such as "torch 2.12.0 → 2.13.0". A long list names only packages on both sides."""
    few = len(outcome.differences) <= _MOST_DIFFERENCES
    named = [found for found in outcome.differences if few or (found.base and found.head)]
    shown = [f"{d.name} {d.base or 'none'} → {d.head or 'none'}" for d in named[:_MOST_DIFFERENCES]]
    more = len(outcome.differences) - len(shown)
    return shown + [f"{more} more differences in report.json"] * bool(more)


def attribution(outcome: Outcome, result: CaseResult) -> str:
    """Whether TorchRL or the dependencies slowed the case, with a line for each. May be empty."""
    if not (found := outcome.attributions.get(result.case.name)):
        return ""
    factor = result.factor(outcome.factor)
    told = (
        f"{_CULPRITS[tuple(found.culprits)]}\n"
        f"  the dependencies' change, with {found.torchrl_of}'s TorchRL: "
        f"{_effect(found.dependencies, factor)}\n"
        f"  TorchRL's change, with {found.torchrl_of.other}'s dependencies: "
        f"{_effect(found.torchrl, factor)}"
    )
    return told.replace("slower", "larger") if result.word == "larger" else told


def _effect(effect: Effect, factor: float) -> str:
    if not (found := effect.interval):
        return effect.verdict
    ratio = f"{found.ratio:.3f} ({found.low:.3f} to {found.high:.3f})"
    if effect.verdict is Verdict.SLOWER and found.verdict(factor) is not Verdict.SLOWER:
        return f"slower by a cost that a typical call does not show. That call: {ratio}"
    return f"{effect.verdict} {ratio}"


def options(outcome: Outcome) -> list[str]:
    """The options that gave each side its environment, quoted for a shell."""
    typed = []
    for side, commit in zip(Side, (outcome.base, outcome.head), strict=True):
        assert commit
        typed += [f"--{side}-python={commit.python}"] * bool(commit.python)
        typed += [f"--{side}-with={requirement}" for requirement in commit.requirements]
    return [shlex.quote(option) for option in typed]
