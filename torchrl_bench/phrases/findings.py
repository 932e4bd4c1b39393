"""Groups figures that moved at one commit for one cause into findings, the most harmful first."""

import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from ..suite.catalog import Case
from .amounts import amount, rounded_down
from .causes import Located, called, located, place

_T = TypeVar("_T")
_LIKELY, _KINDS = 3, 4
_UNNOTICED = {"bytes": 1e7, "leak": 1e4, "syncs": 20}
"""Added to both figures before their ratio, so that 0 → 1 is not the largest harm of all."""


class Cause(Located, Protocol):
    @property
    def source(self) -> str: ...
    @property
    def touched(self) -> bool: ...
    @property
    def seconds(self) -> float: ...


@dataclass(frozen=True)
class Rise(Generic[_T]):
    """One figure that got worse. `source` is the result or the step that it stands for."""

    source: _T
    case: Case
    unit: str
    old: float
    new: float
    ratio: float
    causes: Sequence[Cause] = ()
    """The likeliest first."""
    at: Hashable = None
    leaks: bool = False
    kind: str = ""
    """What is slower, if it is not the typical call."""
    is_least: bool = False
    """Whether the ratio is a lower bound: head was stopped, or base is under the floor."""

    @property
    def cause(self) -> Cause | None:
        """The line to blame. An edited line beats an unedited one, unless it explains far less."""
        top = self.causes[:_LIKELY]
        timed = bool(top and top[0].seconds)
        large = [c for c in top if abs(c.seconds) >= timed * max(abs(o.seconds) for o in top) / 20]
        edited = (c for c in large if c.touched)
        own = (c for c in large if c.file.startswith("torchrl/"))
        # A slower backward pass is charged to torch, and the edited forward pass ranks lower.
        lower = (c for c in self.causes if c.touched and c.seconds > top[0].seconds / 20 > 0)
        suspects = (c for c in self.causes if c.touched and not c.seconds)
        found = next(itertools.chain(edited, own, lower, suspects, large), None)
        if not found or found.touched:
            return found
        # Prefer an edit in the same function: it may slow this line, or keep what it allocates.
        beside = (c for c in self.causes if (c.file, c.name) == (found.file, found.name))
        edits = (
            c for c in beside if c.touched and not 0 < abs(c.seconds) < abs(found.seconds) / 20
        )
        return next(edits, found)

    def grew_at(self, other: Cause) -> bool:
        """Whether `other` grew here too, and is nearer this rise's cause than its other causes."""
        if not any(place(cause) == place(other) for cause in self.causes):
            return False
        if self.cause and place(self.cause) == place(other):
            return True
        beside = (cause for cause in self.causes[:_LIKELY] if cause.file == other.file)
        return min(beside, key=lambda c: abs(c.line - other.line), default=other) == self.cause

    @property
    def measure(self) -> Hashable:
        return self.unit, self.leaks, self.kind

    @property
    def harm(self) -> float:
        """The log ratio by which rises are ranked. Time counts double, since everyone pays it."""
        if self.unit == "seconds":
            return math.log(min(self.ratio, 1e6))
        least = _UNNOTICED.get("leak" if self.leaks and self.unit == "bytes" else self.unit, 1)
        return math.log((abs(self.new) + least) / (abs(self.old) + least)) / 2

    @property
    def is_told_as_difference(self) -> bool:
        return self.unit in ("bytes", "syncs") or self.leaks

    @property
    def size(self) -> str:
        """The size of the rise in words, with its unit. It contains no text from the user."""
        more = self.new - self.old
        if self.unit == "bytes":
            return f"{amount(more, 'bytes')} more memory" + " left behind" * self.leaks
        if self.unit == "syncs":
            return f"{more:,.0f} more GPU stall{'s' * (more != 1)} a call"
        if self.leaks:
            return f"{more:.3g} more handles left behind"
        if self.old < 0:
            return f"up by {more:.3g}, from {self.old:.3g} to {self.new:.3g}"
        if not math.isfinite(self.ratio):
            return f"up from 0 to {self.new:.3g}"
        word = "slow" if self.unit == "seconds" else "high"
        times = f"at least {rounded_down(self.ratio)}" if self.is_least else f"{self.ratio:.2f}"
        return f"{times} times as {word}" + f" by {self.kind}" * bool(self.kind)


@dataclass(frozen=True)
class Finding(Generic[_T]):
    rises: Sequence[Rise[_T]]
    """The worst first."""

    @property
    def worst(self) -> Rise[_T]:
        return self.rises[0]

    @property
    def cause(self) -> Cause | None:
        return next(filter(None, (rise.cause for rise in self.rises)), None)

    @property
    def where(self) -> str:
        """The cause's name and line. For a GPU stall, the cause is an operator."""
        rise = next((rise for rise in self.rises if rise.cause), None)
        if not (rise and rise.cause):
            return ""
        return called(rise.cause) if rise.unit == "syncs" else located(rise.cause)

    @property
    def subject(self) -> str:
        classes = list(dict.fromkeys(rise.case.workload[0] for rise in self.rises))
        if len(self.rises) == 1:
            return self.worst.case.name
        # The first parameter tells what a class measures, such as which estimator.
        own = (rise.case.params for rise in self.rises if rise.case.workload[0] == classes[0])
        firsts = dict.fromkeys(p[0].strip("'") for p in own if p and p[0][:1] == "'")
        kinds = [kind for kind in firsts if kind not in ("cpu", "cuda")]
        named = f" ({', '.join(kinds[:_KINDS])}{', …' * (len(kinds) > _KINDS)})" * bool(kinds)
        return classes[0] + named + f" and {len(classes) - 1} more" * (len(classes) > 1)

    @property
    def sizes(self) -> list[str]:
        """One for each kind of figure, such as "up to 1.70 times as slow, in 3 cases"."""
        by_measure = {rise.measure: list[str]() for rise in self.rises}
        # Harm goes by ratio, so the worst rise need not have the largest difference.
        for rise in sorted(self.rises, key=lambda r: (r.old - r.new) * r.is_told_as_difference):
            by_measure[rise.measure].append(rise.size)
        return [
            "up to " * (len(set(sizes)) > 1 and not sizes[0].startswith("at least"))
            + sizes[0]
            + f", in {len(sizes)} cases" * (len(sizes) > 1)
            for sizes in by_measure.values()
        ]

    @property
    def size(self) -> str:
        return "; ".join(self.sizes)

    def title(self, since: str = "") -> str:
        cause = f": {self.where}" * bool(self.cause)
        return f"{self.subject}: {self.size}" + f", since {since}" * bool(since) + cause

    def explains(self, other: "Finding[_T]") -> bool:
        """Whether the other's cause is a line that also grew here, in another kind of figure."""
        own, its, cause = self.worst, other.worst, other.cause
        if not (cause and _tells_apart(cause)) or own.at != its.at:
            return False
        return any(rise.grew_at(cause) for rise in self.rises if rise.measure != its.measure)


def _tells_apart(cause: Cause) -> bool:
    """Whether a cause can group rises. torch's cannot: unrelated ones share its backward pass."""
    return not cause.file.startswith("torch/")


def find(rises: Iterable[Rise[_T]]) -> list[Finding[_T]]:
    """Groups rises by cause. One without a cause joins those of its class that moved with it."""
    groups, of_class = dict[Hashable, list[Rise[_T]]](), dict[Hashable, Hashable]()
    for rise in sorted(rises, key=lambda rise: not rise.cause):
        alike = rise.at, rise.measure
        own = alike, rise.case.workload[0]
        cause = rise.cause if rise.cause and _tells_apart(rise.cause) else None
        key = of_class.get(own, own)
        if cause:
            # Times are grouped by function. Other causes are operators, so they are grouped by
            # line.
            key = alike, cause.file, cause.name if rise.unit == "seconds" else cause.line
        of_class.setdefault(own, key)
        groups.setdefault(key, []).append(rise)
    found: list[Finding[_T]] = []
    for part in sorted(map(_of, groups.values()), key=lambda finding: -finding.worst.harm):
        for index, larger in enumerate(found):
            if larger.explains(part):
                found[index] = _of([*larger.rises, *part.rises])
                break
        else:
            found.append(part)
    return found


def _of(rises: Iterable[Rise[_T]]) -> Finding[_T]:
    return Finding(sorted(rises, key=lambda rise: -rise.harm))
