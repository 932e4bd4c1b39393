"""report.md, for a pull-request comment. Foreign text appears only inside code spans and fences."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ...base import shell
from ...measure.causes import Growth
from ...measure.tally import CaseResult
from ...phrases import causes as explanation
from ...phrases import results as phrases
from ...phrases.findings import Finding
from ...stats.decision import Verdict
from ..outcome import Outcome
from . import environments, findings, wording
from .columns import COLUMNS

LIMIT = 60_000
"""The largest size in bytes. GitHub refuses comments of more than 65,536 characters."""
_ROWS_PER_TABLE, _ON_A_SCREEN, _REMOVED_LINES = 150, 5, 15
_INTENDED = " If a slowdown is intended, `--accept` lets it pass, as does the workflow's label."
_CUT = "Some details did not fit in a comment. report.html and report.json have them all."


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = " ".join(shell.printable(text).split())[:300]
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def block(text: str, language: str = "text") -> str:
    text = shell.printable(text)[-3000:]
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '¦') for c in line)} |" for line in lines)


def _amount(result: CaseResult) -> str:
    text = phrases.figures(result)
    is_users = result.case.rate or result.case.unit not in ("seconds", "bytes")
    return _code(text) if text and is_users else text


def _cases(results: Sequence[CaseResult]) -> str:
    rows = [
        (
            phrases.label(result),
            _code(result.case.name),
            phrases.ratio(result),
            phrases.interval(result),
            _amount(result),
            *(_code(text) if (text := cell(result)) else "" for cell in COLUMNS.values()),
        )
        for result in results[:_ROWS_PER_TABLE]
    ]
    table = _table(("verdict", "case", "head / base", "interval", "base → head", *COLUMNS), rows)
    left_out = len(results) - len(rows)
    return f"{table}\n\nAnd {left_out} more, in report.html." if left_out else table


def _cause(growth: Growth) -> tuple[str, ...]:
    texts = growth.name, explanation.place(growth), growth.source
    codes = (_code(text) if text else "" for text in texts)
    return *codes, explanation.change(growth), "**yes**" * growth.touched


def _details(outcome: Outcome, result: CaseResult, alike: Sequence[CaseResult]) -> str:
    parts = [f"#### {phrases.label(result)}: {_code(result.case.name)}"]
    if culprit := environments.attribution(outcome, result):
        parts.append(block(culprit))
    parts += map(block, phrases.decisions(result))
    if costs := phrases.hidden_costs(result):
        parts.append(block("\n".join(costs)))
    if result.note:
        parts.append(block(shell.tail(result.note, 15)))
    if alike:
        parts.append(block(wording.also_failing(alike)))
    if result.outputs:
        parts.append(block(phrases.outputs(result)))
    if causes := result.causes:
        for table in explanation.tables(causes):
            header = table.kind, "where", "line", "change", "differs"
            parts += [f"{table.title}:", _table(header, list(map(_cause, table.growths)))]
        if causes.note:
            parts.append(_code(causes.note))
    return "\n\n".join([*parts, block(wording.reproduce(outcome, result), "sh")])


def _all_details(outcome: Outcome, results: Sequence[CaseResult]) -> list[str]:
    alike = wording.alike(results)
    return [_details(outcome, r, alike[r.case.name]) for r in results if r.case.name in alike]


def _findings(outcome: Outcome, slower: Sequence[Finding[CaseResult]]) -> Iterator[str]:
    broken = [] if outcome.head_error else outcome.having(Verdict.BROKEN)
    alike = wording.alike(broken)
    for result in (result for result in broken if result.case.name in alike):
        more = f" and {len(alike[result.case.name])} more" * bool(alike[result.case.name])
        error = _code(shell.tail(result.note, 1) or "no message")
        yield f"- **broken**: {_code(result.case.name)}{more}\\\n  {error}"
    for finding in slower:
        worst, cause = finding.worst.source, finding.cause
        lines = [
            f"- **{finding.size}**{wording.standing(outcome, worst)}: {_code(finding.subject)}"
        ]
        if cause:
            lines.append(f"{_code(cause.name)} at {_code(explanation.place(cause))}")
            lines += [_code(cause.source)] * bool(cause.source)
        yield "\\\n  ".join(lines)


def _first_screen(outcome: Outcome, risen: Sequence[Finding[CaseResult]]) -> Iterator[str]:
    yield f"## Benchmarks: {outcome.verdict}"
    if error := outcome.error or outcome.head_error:
        yield block(shell.tail(error, 12))
    if found := list(_findings(outcome, risen)):
        more = [f"- And {len(found) - _ON_A_SCREEN} more, below."] * (len(found) > _ON_A_SCREEN)
        yield "\n".join(found[:_ON_A_SCREEN] + more)
    yield outcome.summary
    if removed := phrases.removed(outcome.having(Verdict.SKIPPED), 3):
        more = ["And more, in report.html."] * (len(removed) > _REMOVED_LINES)
        listed = "\n".join([line[:140] for line in removed[:_REMOVED_LINES]] + more)
        yield f"{phrases.REMOVED}:\n\n{block(listed)}"
    yield from (f"**{reason}**" for reason in outcome.missing_evidence)
    if outcome.blocking and not outcome.head_error:
        slower = [f.worst.source for f in risen if f.worst.source in outcome.blocking]
        first = (outcome.having(Verdict.BROKEN) or slower or outcome.blocking)[0]
        intended = _INTENDED * bool(slower)
        yield f"To check a fix, run this in your clone.{intended}"
        yield block(wording.reproduce(outcome, first), "sh")
    elif risen and not risen[0].worst.source.accepted:
        yield "To look closer, run this in your clone."
        yield block(wording.reproduce(outcome, risen[0].worst.source), "sh")


def _folded(outcome: Outcome, risen: Sequence[Finding[CaseResult]]) -> Iterator[str]:
    """The most important first."""
    if outcome.base and outcome.head:
        yield (
            f"- Base: {_code(outcome.base.title)}\n"
            f"- Head: {_code(outcome.head.title)}\n"
            f"- A change counts beyond a factor of {wording.factor(outcome)}. "
            + wording.outputs(outcome)
        )
    if environment := wording.environment(outcome):
        yield "Measured with " + ", ".join(map(_code, environment))
    yield from (f"> {_code(note)}" for note in outcome.notes)
    if (error := outcome.error or outcome.head_error) != shell.tail(error, 12):
        yield block(error)
    if outcome.head_error or outcome.identical:
        return
    if notable := [r for r in outcome.having(*Verdict) if wording.is_finding(r)]:
        yield _cases(notable)
    urgent = (Verdict.BROKEN, Verdict.SLOWER)
    # A finding's other cases would repeat its tables.
    repeats = findings.repeats(outcome, risen)
    yield from _all_details(outcome, [r for r in outcome.having(*urgent) if r.case not in repeats])
    if outcome.unmeasured:
        listed = block("\n".join(line[:140] for line in wording.unmeasured(outcome, 20)))
        yield f"#### {wording.UNMEASURED}\n\n{listed}\n\n{wording.TO_MEASURE}"
    if outcome.tests_left_out:
        listed = block("\n".join(wording.tests_left_out(outcome)[:10]))
        yield f"#### {wording.TESTS_LEFT_OUT}\n\n{listed}"
    rest = [
        r for r in phrases.without_removed(outcome.having(*Verdict)) if not wording.is_finding(r)
    ]
    others = [r for r in notable if r.verdict not in urgent] + [r for r in rest if r.note]
    yield from _all_details(outcome, others)
    if rest:
        yield f"#### The other {len(rest)} cases\n\n{_cases(rest)}"
    if outcome.left_out:
        classes = Counter(name.partition("(")[0].rpartition(".")[0] for name in outcome.left_out)
        listed = ", ".join(f"{_code(name)} ({count})" for name, count in classes.items())
        yield f"#### {wording.LEFT_OUT}: {len(outcome.left_out)} cases\n\n{listed}"


def render(outcome: Outcome, limit: int = LIMIT) -> str:
    opening, closing = "<details><summary>Details</summary>", "</details>"
    room, cut = limit - len(f"{_CUT}{opening}{closing}") - 8, False

    def fitting(sections: Iterator[str]) -> list[str]:
        nonlocal room, cut
        kept = []
        for section in sections:
            if (size := len(section.encode(errors="replace")) + 2) <= room:
                kept.append(section)
                room -= size
            else:
                cut = True
        return kept

    risen = findings.of(outcome)
    shown, folded = fitting(_first_screen(outcome, risen)), fitting(_folded(outcome, risen))
    return "\n\n".join([*shown, *[opening, *folded, closing] * bool(folded), *[_CUT] * cut]) + "\n"
