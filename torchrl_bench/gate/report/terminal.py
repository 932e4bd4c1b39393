"""The outcome on standard output, the verdict first."""

import itertools
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from ...base import shell
from ...base.progress import Terminal
from ...phrases.causes import in_brief
from ...stats.decision import Verdict
from ..outcome import Outcome
from . import as_markdown, columns, content, wording
from .content import Content, Item
from .rows import Concern, Row

_STYLES = {
    **dict.fromkeys(("fail", "error", Verdict.BROKEN, Verdict.SLOWER), "bold red"),
    **dict.fromkeys(("pass", Verdict.FASTER, Verdict.FIXED), "bold green"),
    Verdict.UNDECIDED: "yellow",
}


class _Text(NamedTuple):
    text: str
    indent: int = 0
    style: str | None = None


def show(
    outcome: Outcome, every_case: bool = False, show_output: bool = False, unfold: bool = False
) -> None:
    """`every_case` adds the unchanged cases, and `unfold` all that does not concern the change."""
    console, report = Terminal(highlight=False), content.of(outcome, here=True)
    shown = {Concern.NEWS, *[Concern.QUIET] * (every_case or unfold), *[Concern.UNRELATED] * unfold}
    rows = (
        row
        for row in report.rows
        if row.alike is not None and (row.concern in shown or (show_output and row.result.output))
    )
    texts = itertools.chain(
        _first_screen(report),
        (_Text(line, 2) for line in report.setting),
        *(_row(row, show_output, unfold) for row in rows),
        _sections(report, unfold),
    )
    for text, indent, style in texts:
        console.out(textwrap.indent(shell.printable(text), " " * indent), style=style)


def _first_screen(report: Content) -> Iterator[_Text]:
    first = f"{report.verdict.upper()}: {report.headline or report.summary}"
    yield _Text(first, style=_STYLES[report.verdict])
    yield from [_Text(report.summary)] * bool(report.headline)
    numbers = itertools.count(1)

    def groups(urgent: bool) -> Iterator[_Text]:
        for heading, items in report.groups(urgent).items():
            yield _Text(f"{heading}:")
            for item in items:
                yield from _item(next(numbers), item)

    actions = [
        text
        for action in report.actions
        for text in (_Text(f"{action.label}:"), _Text(action.command, 2, "cyan"))
    ]
    yield from groups(urgent=True)
    others = list(groups(urgent=False))
    yield from others + actions if report.verdict == "pass" else actions + others
    yield from [_Text(report.error, 2)] * bool(report.error)
    if report.speed_up and report.verdict == "pass":
        yield _Text(f"{wording.TO_PASTE}:\n\n{as_markdown.speed_up(report.speed_up)}\n")
    yield from [_Text("Compared:")] * bool(report.setting and not report.error)


def _item(number: int, item: Item) -> Iterator[_Text]:
    what = item.what + f" ({item.excuse})" * bool(item.excuse)
    yield _Text(f"{number}. " + f"{item.subject}: " * bool(item.subject) + what, 2, "bold")
    for text, indent in (item.message, 5), (item.where, 5), (item.source, 9):
        yield from [_Text(text, indent)] * bool(text)


def _row(row: Row, show_output: bool, unfold: bool) -> Iterator[_Text]:
    result, standing = row.result, f"  [{row.standing}]" * bool(row.standing)
    line = f"{row.label:9} {row.name}  {row.change}".strip() + standing
    yield _Text(line, style=_STYLES.get(result.verdict))
    details = [row.reason]
    if unfold or show_output or not row.repeats:
        note = shell.tail(row.note, 100 if show_output else 8)
        others = wording.also_failing(row.alike or (), None if unfold else 3)
        details += [*row.remarks, note, others, *columns.lines(result), in_brief(result.causes)]
    details.append(result.output * show_output)
    yield from (_Text(text, 10) for text in details if text)


def _sections(report: Content, unfold: bool) -> Iterator[_Text]:
    folded = []
    for section in report.sections:
        if shown := section.lines[: None if unfold else section.in_brief]:
            more = len(section.lines) - len(shown)
            lines = [*shown, *[f"and {more} more"] * bool(more), section.advice]
            yield _Text(f"{section.title}:")
            yield _Text("\n".join(filter(None, lines)), 2)
        else:
            folded.append(section.title)
    if not unfold and (unrelated := len(report.concerning(Concern.UNRELATED))):
        folded.append(f"{wording.OTHER_CASES[Concern.UNRELATED]} ({unrelated})")
    if folded:
        yield _Text("Listed by `torchrl-bench gate --all`, and in report.html:", style="dim")
        yield _Text("\n".join(folded), 2, "dim")
