"""Figures against a size: their growth in words, and a plot."""

import math
from collections.abc import Callable, Iterable, Mapping

from markupsafe import Markup

from . import amounts

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 440, 260, 72, 28, 30, 44
_COLOURS = ("#2f81c7", "#d9620f", "#1a9a72", "#b8609a", "#8a8a8a")
"""These colours are distinct on white and on black. The dashes tell curves apart without colour."""
_DASHES = ("6 3", "none", "2 3", "8 3 2 3")
_NEAR = 0.3
_MOST_TICKS = 6


def growth(power: float, axis: str) -> str:
    """The predicate for a fitted power, such as "grows with the square of `length`"."""
    if not power:
        return f"does not grow with {axis}"
    names = {1: "in proportion to", 2: "with the square of", 3: "with the cube of"}
    if abs(power - round(power)) <= _NEAR and round(power) in names:
        return f"grows {names[round(power)]} {axis}"
    return f"grows with {axis} to the power of {power:.1f}"


def plot(curves: Mapping[str, Mapping[int, float]], axis: str, unit: str, title: str) -> Markup:
    """An SVG with a line for each curve of figures by size, on log scales. All text is escaped."""
    shown = {
        name: points
        for name, curve in curves.items()
        if (points := sorted((size, value) for size, value in curve.items() if value > 0))
    }
    if not shown:
        return Markup()
    sizes = sorted({size for points in shown.values() for size, _ in points})
    values = [value for points in shown.values() for _, value in points]
    low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1
    x = _scale(sizes[0], sizes[-1], _LEFT, _WIDTH - _RIGHT)
    y = _scale(10.0**low, 10.0**high, _HEIGHT - _BOTTOM, _TOP)
    parts = [Markup("<title>{}</title>").format(title)]
    for power in range(low, high + 1, math.ceil((high - low) / _MOST_TICKS)):
        level = y(10.0**power)
        parts.append(_line([(_LEFT, level), (_WIDTH - _RIGHT, level)], "#8885", "none", 1))
        parts.append(_text(_LEFT - 6, level + 4, amounts.count(10.0**power, unit), "end"))
    free = 0.0
    for size in sizes:
        if x(size) - (half := 4 * len(f"{size:,}")) >= free:
            parts.append(_text(x(size), _HEIGHT - _BOTTOM + 16, f"{size:,}", "middle"))
            free = x(size) + half
    parts.append(_text((_LEFT + _WIDTH - _RIGHT) / 2, _HEIGHT - 8, axis, "middle"))
    for index, (name, points) in enumerate(shown.items()):
        style = _COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)]
        left = _LEFT + index * (_WIDTH - _LEFT) / len(shown)
        parts += [_line([(left, 12), (left + 22, 12)], *style), _text(left + 27, 16, name, "start")]
        parts.append(_line([(x(size), y(value)) for size, value in points], *style))
        dot = Markup('<circle cx="{}" cy="{}" r="3" fill="{}"><title>{}</title></circle>')
        for size, value in points:
            told = f"{name}: {amounts.count(value, unit)} at {size:,}"
            parts.append(dot.format(x(size), y(value), style[0], told))
    return Markup(
        '<svg xmlns="http://www.w3.org/2000/svg" role="img" viewBox="0 0 {0} {1}" style="width:'
        '{0}px;max-width:100%;height:auto;font:12px sans-serif" fill="currentColor">{2}</svg>'
    ).format(_WIDTH, _HEIGHT, Markup().join(parts))


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    span = math.log(high / low) or 1
    return lambda value: round(start + (end - start) * math.log(value / low) / span, 1)


def _line(points: Iterable[tuple[float, float]], colour: str, dash: str, width: int = 2) -> Markup:
    return Markup(
        '<polyline points="{}" fill="none" stroke="{}" stroke-dasharray="{}" stroke-width="{}"/>'
    ).format(" ".join(f"{x},{y}" for x, y in points), colour, dash, width)


def _text(x: float, y: float, text: str, anchor: str) -> Markup:
    return Markup('<text x="{}" y="{}" text-anchor="{}">{}</text>').format(x, y, anchor, text)
