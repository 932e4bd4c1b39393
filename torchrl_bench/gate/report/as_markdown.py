"""report.md, for a pull-request comment. Untrusted text appears only in code spans and fences."""

import re
from collections.abc import Iterator, Sequence

from ...base import shell
from ...measure.profiling.causes import Growth
from ...phrases import causes as explanation
from ..outcome import Outcome
from . import content, gains, wording
from .columns import COLUMNS
from .content import ON_A_SCREEN, Content, Item, Section
from .gains import SpeedUp
from .rows import Concern, Row

LIMIT = 60_000
"""The largest size in bytes. GitHub refuses comments of more than 65,536 characters."""
_ROWS_PER_TABLE, _LINES, _LINE = 150, 20, 140
_CUT = "Some details did not fit in a comment. report.html and report.json have them all."
_PLAIN_FIGURES = re.compile(r"([-\d.,→ ]|\b([mµn]?s|[kMG]?B|on head|on base|of CPU time)\b)*")


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = " ".join(shell.printable(text).split())[:300]
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`" * bool(text)


def block(text: str, language: str = "text") -> str:
    text = shell.printable(text)[-3000:]
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def tabulate(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '¦') for c in line)} |" for line in lines)


def _figures(text: str) -> str:
    return text if _PLAIN_FIGURES.fullmatch(text) else code(text)


def _cases(rows: Sequence[Row]) -> str:
    cells = [
        (
            row.label + f" ({row.standing})" * bool(row.standing),
            code(row.name),
            row.change.ratio,
            row.change.interval,
            f"{_figures(row.change.figures)} {code(row.reason)}".strip(),
            *(code(cell(row.result)) for cell in COLUMNS.values()),
        )
        for row in rows[:_ROWS_PER_TABLE]
    ]
    table = tabulate(("verdict", "case", "head / base", "interval", "base → head", *COLUMNS), cells)
    left_out = len(rows) - len(cells)
    return f"{table}\n\nAnd {left_out} more, in report.html." if left_out else table


def _cause(growth: Growth) -> tuple[str, ...]:
    codes = map(code, (growth.name, explanation.place(growth), growth.source))
    mark = explanation.mark(growth)
    return *codes, explanation.change(growth) + f" **{mark}**" * bool(mark)


def _details(row: Row) -> str:
    texts = *row.remarks, shell.tail(row.note, 15), wording.also_failing(row.alike or ())
    parts = list(map(block, filter(None, texts)))
    if causes := row.result.causes:
        for table in explanation.tables(causes):
            header = table.kind, "where", "line", "change"
            parts += [f"{table.title}:", tabulate(header, list(map(_cause, table.growths)))]
        parts += [code(causes.note)] * bool(causes.note)
    return "\n\n".join([f"#### {row.label}: {code(row.name)}", *parts]) * bool(parts)


def _all_details(rows: Sequence[Row]) -> Iterator[str]:
    return (_details(row) for row in rows if row.alike is not None and not row.repeats)


def _item(item: Item) -> str:
    if not (item.subject or item.message):
        return f"- {item.what}"
    first = f"- **{item.what}**" + f" ({item.excuse})" * bool(item.excuse)
    first += f": {code(item.subject)}" * bool(item.subject)
    more = (code(text) for text in (item.message, item.where, item.source) if text)
    return "\\\n  ".join([first, *more])


def _groups(groups: dict[str, list[Item]], start: int, stop: int | None = None) -> Iterator[str]:
    for heading, items in groups.items():
        if shown := items[start:stop]:
            more = len(items[start:]) - len(shown)
            lines = [*map(_item, shown), *[f"- And {more} more, under Details."] * bool(more)]
            yield f"### {heading}{', continued' * bool(start)}\n\n" + "\n".join(lines)


def speed_up(found: SpeedUp) -> str:
    """The text to paste into a pull request's description."""
    rows = [(code(g.name), _figures(g.figures), g.gain, g.outputs) for g in found.gains]
    measured = f"Measured with {code(', '.join(found.environment))}." * bool(found.environment)
    told = " ".join(filter(None, [found.rest, measured, f"{found.label}:"]))
    return "\n\n".join([tabulate(gains.HEADER, rows), told, block(found.command, "sh")])


def _first_screen(report: Content) -> Iterator[str]:
    yield f"## {report.title}"
    if report.verdict == "error" and report.error:
        yield block(shell.tail(report.error, 12))
    yield from _groups(report.groups(urgent=True), 0, ON_A_SCREEN)
    actions = [f"{action.label}:\n\n{block(action.command, 'sh')}" for action in report.actions]
    others = list(_groups(report.groups(urgent=False), 0, ON_A_SCREEN))
    yield from others + actions if report.verdict == "pass" else actions + others
    if report.speed_up and report.verdict == "pass":
        yield speed_up(report.speed_up)
    yield report.summary


def _section(section: Section) -> str:
    more = len(section.lines) - _LINES
    lines = [line[:_LINE] for line in section.lines[:_LINES]]
    listed = block("\n".join(lines + [f"and {more} more, in report.html"] * (more > 0)))
    return f"#### {section.title}\n\n{listed}\n\n{section.advice}".strip()


def _folded(report: Content, outcome: Outcome) -> Iterator[str]:
    """The sections folded under "Details", the most important first."""
    yield from _groups(report.groups(urgent=True) | report.groups(urgent=False), ON_A_SCREEN)
    if report.error and (report.verdict == "fail" or report.error != shell.tail(report.error, 12)):
        yield block(report.error)
    yield "\n".join(f"- {code(line)}" for line in report.setting)
    if news := report.concerning(Concern.NEWS):
        yield f"A change counts beyond a factor of {wording.factor(outcome)}.\n\n{_cases(news)}"
    yield from _all_details(news)
    if report.speed_up and report.verdict != "pass":
        yield f"#### {wording.GAINS}\n\n{speed_up(report.speed_up)}"
    yield from map(_section, report.sections)
    for concern, title in wording.OTHER_CASES.items():
        if rows := report.concerning(Concern(concern)):
            yield f"#### {title} ({len(rows)})\n\n{_cases(rows)}"
            yield from _all_details(rows)


def render(outcome: Outcome, limit: int = LIMIT) -> str:
    opening, closing = "<details><summary>Details</summary>", "</details>"
    room, cut = limit - len(f"{_CUT}{opening}{closing}") - 8, False

    def fitting(sections: Iterator[str]) -> list[str]:
        nonlocal room, cut
        kept = []
        for section in filter(None, sections):
            if (size := len(section.encode(errors="replace")) + 2) <= room:
                kept.append(section)
                room -= size
            else:
                cut = True
        return kept

    report = content.of(outcome)
    shown, folded = fitting(_first_screen(report)), fitting(_folded(report, outcome))
    return "\n\n".join([*shown, *[opening, *folded, closing] * bool(folded), *[_CUT] * cut]) + "\n"
