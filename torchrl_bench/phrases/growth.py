"""What a change does at a large size, in words and as a plot."""

from markupsafe import Markup

from ..measure.growth.check import Growth, Point
from ..measure.verdicts.tally import CaseResult
from ..stats.blocks import CostKind
from . import curves
from .amounts import amount

_AXES = {
    "length": ("the trajectory's length", "{} steps"),
    "batch": ("the batch size", "a batch of {}"),
    "capacity": ("the buffer's capacity", "a capacity of {}"),
    "fill": ("the number of stored items", "{} stored items"),
    "observations": ("the observation's size", "{} numbers an observation"),
    "image_size": ("the image's side", "images of {} pixels a side"),
    **{n: (f"the number of {n}", f"{{}} {n}") for n in ("envs", "keys", "agents", "workers")},
    **{n: (f"the number of {n}", f"{{}} {n}") for n in ("trajectories", "steps", "items")},
}
_FIGURES = {"set-up": "set-up time", "peak": "peak memory"}
_STEEPER = 0.5
"""One side's fitted power must exceed the other's by this much to be another kind of growth."""
_WIDER = 1.5
"""The gap between the sides is put down to the size only if it widens by more than this factor."""


def _axis(name: str) -> tuple[str, str]:
    return _AXES.get(name, (f"`{name}`", f"{name} = {{}}"))


def sentence(result: CaseResult, found: Growth) -> str:
    """Such as "`f` now grows with the square of the batch size: 9 times as slow at ..."."""
    subject = f"`{found.function}`" if found.function else "This case"
    sizes = (_axis(name)[1].replace("{}", f"{size:,}") for name, size in result.case.size)
    at, axis = " and ".join(sizes), " and ".join(_axis(name)[0] for name in found.axes)
    if found.figure in ("cap", "error"):
        what = "goes over the cap on time or memory" if found.figure == "cap" else "fails"
        return f"{subject} now {what} at {at}, where base does not"
    base_power, head_power = found.base_power or 0, found.head_power or 0
    last, steeper = found.points[-1], head_power - base_power
    is_worse = last.head > last.base
    if found.figure in _FIGURES:
        subject = f"The {_FIGURES[found.figure]} of {subject if found.function else 'this case'}"
    widens = _gap(last) > _WIDER * _gap(found.points[0])
    if widens and len(found.axes) == 1 and steeper * (1 if is_worse else -1) > _STEEPER:
        power = head_power if is_worse else base_power
        how = f"{'now' if is_worse else 'no longer'} {curves.growth(power, axis)}"
    else:
        how = f"now takes {'longer' if is_worse else 'less time'}"
        if found.figure in _FIGURES:
            how = f"is now {'higher' if is_worse else 'lower'}"
        if widens:
            how += f" as {axis} {'grow' if found.axes[1:] else 'grows'}"
    if found.figure == "peak":
        change = f"from {_bytes(last.base, last.head)}"
    else:
        ratio = max(last.base, last.head) / max(min(last.base, last.head), 1e-9)
        change = f"{float(f'{ratio:.3g}'):,g} times as {'slow' if is_worse else 'fast'}"
    peaks = (cost for cost in result.hidden_costs if cost.kind is CostKind.PEAK)
    if found.figure != "peak" and (peak := next(peaks, None)):
        at += f", where the peak memory goes from {_bytes(peak.base, peak.head)}"
    return f"{subject} {how}: {change} at {at}"


def _gap(point: Point) -> float:
    """The relative gap, since a slowdown in proportion to the call is no worse at a large size."""
    return abs(point.head - point.base) / max(min(point.head, point.base), 1e-9)


def _bytes(base: float, head: float) -> str:
    return f"{amount(base, 'bytes')} to {amount(head, 'bytes')}"


def place(found: Growth) -> str:
    return f"  {found.file}:{found.line}  {found.source}" if found.file else ""


def plot(result: CaseResult, found: Growth) -> Markup:
    both = {
        "base": {point.size: point.base for point in found.points},
        "head": {point.size: point.head for point in found.points},
    }
    unit = "bytes" if found.figure == "peak" else "seconds"
    return curves.plot(both, found.axes[0], unit, sentence(result, found))
