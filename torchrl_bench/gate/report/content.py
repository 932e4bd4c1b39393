"""What the reports say of an outcome. The terminal, Markdown, HTML and JSON only lay it out.

A field is in the tool's own words unless it is called untrusted. Untrusted text comes from the user
or the commits and may hold anything, so each format must escape it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from ...base import shell
from ...base.progress import counted
from ...measure.verdicts.tally import CaseResult
from ...phrases import results as phrases
from ...phrases.findings import Finding
from ...stats.decision import Verdict
from .. import evidence
from ..outcome import UNREACHED_FAILURE, Outcome
from . import commands, findings, gains, growth, rows, wording
from .gains import SpeedUp
from .rows import Concern, Row, Standing

HEADINGS = {
    Standing.BLOCKS: "What blocks",
    Standing.WITHHOLDS: "Why there is no verdict",
    Standing.FREE: "What does not block",
}
ON_A_SCREEN = 2
"""The findings shown under a heading before the rest fold, so that the actions fit on a phone."""
_MOST_CHECKED, _MOST_ACCEPTED = 3, 15
_FRAME = re.compile(r'File "(torchrl/[^"\n]+)", line (\d+), in (.+)\n(?: {4}(.+))?')
_ACCEPT = (
    "To accept the slowdown, add the workflow's label (by default accept-slowdown) and run the "
    "job again, or give the gate this option"
)


@dataclass(frozen=True)
class Item:
    """A finding on the first screen. `subject`, `message`, `where` and `source` are untrusted."""

    standing: Standing
    what: str
    excuse: str = ""
    """Why it does not block."""
    subject: str = ""
    message: str = ""
    where: str = ""
    source: str = ""


@dataclass(frozen=True)
class Action:
    label: str
    command: str
    """Untrusted text: a whole command, or only the options to add to one."""


@dataclass(frozen=True)
class Section:
    """A list of untrusted lines, which Markdown and HTML fold."""

    title: str
    lines: Sequence[str]
    in_brief: int = 0
    """How many lines the terminal shows by default."""
    advice: str = ""
    plots: Sequence[Markup] = ()
    """For HTML only."""


@dataclass(frozen=True)
class Content:
    verdict: str
    headline: str
    """A speed-up or a difference in outputs, or else nothing."""
    summary: str
    items: Sequence[Item]
    actions: Sequence[Action]
    speed_up: SpeedUp | None
    error: str
    """The whole error that kept the sides from being compared. Untrusted."""
    setting: Sequence[str]
    """Untrusted lines on what was compared, and how."""
    rows: Sequence[Row]
    sections: Sequence[Section]

    @property
    def title(self) -> str:
        return f"Benchmarks: {self.verdict}" + f". {self.headline}" * bool(self.headline)

    def groups(self, urgent: bool) -> dict[str, list[Item]]:
        """The items by heading. Urgent ones block or withhold the pass, and precede the actions."""
        return {
            heading: items
            for standing, heading in HEADINGS.items()
            if (standing is not Standing.FREE) == urgent
            and (items := [item for item in self.items if item.standing is standing])
        }

    def concerning(self, concern: Concern) -> list[Row]:
        return [row for row in self.rows if row.concern is concern]


def of(outcome: Outcome, here: bool = False) -> Content:
    """`here` says that the reader is on the measuring machine, and can use its paths."""
    found = findings.of(outcome)
    every = rows.of(outcome, found)
    speed_up = gains.of(outcome, here)
    items = [
        *_failures(outcome, every),
        *_slowdowns(outcome, found, every),
        *_doubts(outcome, every),
    ]
    return Content(
        outcome.verdict,
        _headline(outcome, speed_up),
        outcome.summary,
        sorted(items, key=lambda item: list(Standing).index(item.standing)),
        list(_actions(outcome, found, every, here)),
        speed_up,
        outcome.error or outcome.head_error,
        list(_setting(outcome)),
        every,
        [section for section in _sections(outcome, items) if section.lines],
    )


def _headline(outcome: Outcome, speed_up: SpeedUp | None) -> str:
    parts = []
    if speed_up and outcome.verdict == "pass":
        slower = len(outcome.having(Verdict.SLOWER))
        parts += [speed_up.headline, *[counted("worse in {} cases", slower)] * bool(slower)]
    if differing := sum(bool(result.outputs) for result in outcome.results):
        parts.append(counted("outputs differ in {} cases", differing))
    text = ", but ".join(filter(None, [*parts[:1], " and ".join(parts[1:])]))
    return text[:1].upper() + text[1:]


def _failure(standing: Standing, what: str, subject: str, error: str) -> Item:
    """An item for an error, located at the innermost line of TorchRL in its traceback."""
    frames = _FRAME.findall(error)
    file, line, function, source = frames[-1] if frames else ("",) * 4
    where = f"{function} at {file}:{line}" * bool(frames)
    return Item(standing, what, "", subject, shell.tail(error, 1).strip(), where, source.strip())


def _failures(outcome: Outcome, every: Sequence[Row]) -> Iterator[Item]:
    if outcome.head_error:
        yield _failure(Standing.BLOCKS, "Head does not build or import", "", outcome.head_error)
    for row in every:
        if row.result.verdict is Verdict.BROKEN and row.alike is not None:
            what = "broken" + f", in {len(row.alike) + 1} cases" * bool(row.alike)
            yield _failure(row.standing or Standing.FREE, what, row.name, row.note)
    differing = [row.result for row in every if row.result.outputs]
    if differing:
        what = "outputs differ" + f", in {len(differing)} cases" * (len(differing) > 1)
        excuse = "from the same seeds: a fix looks like a mistake, so check that you meant it"
        yield Item(Standing.FREE, what, excuse, differing[0].case.name, differing[0].outputs)


def _slowdowns(
    outcome: Outcome, found: Sequence[Finding[CaseResult]], every: Sequence[Row]
) -> Iterator[Item]:
    standings = {row.name: row.standing or Standing.FREE for row in every}
    for finding in found:
        own = (standings[rise.case.name] for rise in finding.rises)
        standing, cause = min(own, key=list(Standing).index), finding.cause
        excuse = wording.excuse(finding.worst.source) * (standing is not Standing.BLOCKS)
        source = cause.source if cause else ""
        grows = growth.sentence(outcome, (rise.source for rise in finding.rises))
        yield Item(standing, finding.size, excuse, finding.subject, grows, finding.where, source)


def _doubts(outcome: Outcome, every: Sequence[Row]) -> Iterator[Item]:
    undecided = [result for result in outcome.blocking if result.verdict is Verdict.UNDECIDED]
    if undecided:
        what = counted("{} cases stayed undecided, which --strict fails", len(undecided))
        yield Item(Standing.BLOCKS, what, subject=undecided[0].case.name)
    yield from (Item(Standing.WITHHOLDS, reason) for reason in outcome.missing_evidence)


def _actions(
    outcome: Outcome, found: Sequence[Finding[CaseResult]], every: Sequence[Row], here: bool
) -> Iterator[Action]:
    # To check a finding, its worst case for each kind of figure is enough.
    by_kind = ({rise.measure: rise.case for rise in finding.rises[::-1]} for finding in found)
    leading = {case for worst in by_kind for case in worst.values()}
    firsts = [
        row
        for row in every
        if row.alike is not None
        and (row.result.verdict is not Verdict.SLOWER or row.result.case in leading)
    ]

    def first(standing: Standing) -> list[CaseResult]:
        own = ([row.result for row in some if row.standing is standing] for some in (firsts, every))
        return next(filter(None, own), [])[:_MOST_CHECKED]

    if outcome.verdict == "fail":
        yield check(outcome, first(Standing.BLOCKS), here)
        if acceptable := list(filter(evidence.can_be_accepted, outcome.blocking)):
            options = commands.accept(acceptable)
            more = counted(" (repeat it for {} more cases)", len(options) - _MOST_ACCEPTED)
            label = _ACCEPT + more * (len(options) > _MOST_ACCEPTED)
            label += " (a broken case cannot be accepted)" * (acceptable != outcome.blocking)
            yield Action(label, " ".join(options[:_MOST_ACCEPTED]))
        return
    slower = [r for r in first(Standing.FREE) if r.case in leading and not r.accepted]
    if closer := first(Standing.WITHHOLDS) or slower:
        command = commands.in_any_clone(outcome, closer, working_tree=False, here=here)
        yield Action(f"To look closer, {wording.where_to_run(outcome)}", command)


def check(outcome: Outcome, results: Sequence[CaseResult], here: bool = False) -> Action:
    """The command that measures these cases after a fix, whether or not that is committed."""
    editable = commands.has_working_tree(outcome)
    purpose = "check a fix" if editable else "measure it again"
    command = commands.in_any_clone(outcome, results, editable, here)
    return Action(f"To {purpose}, {wording.where_to_run(outcome, editable)}", command)


def _setting(outcome: Outcome) -> Iterator[str]:
    if outcome.base and outcome.head:
        yield from (f"base {outcome.base.title}", f"head {outcome.head.title}")
    yield from filter(None, [", ".join(wording.environment(outcome)), wording.outputs(outcome)])
    yield from (note for note in outcome.notes if UNREACHED_FAILURE not in note)


def _sections(outcome: Outcome, items: Sequence[Item]) -> Iterator[Section]:
    """The most important first."""
    if outcome.head_error or outcome.identical:
        return
    grown, told = growth.lines(outcome), {item.message for item in items}
    is_news = any(line not in told for line in grown if not line.startswith(" "))
    yield Section(growth.TITLE, grown, len(grown) * is_news, plots=growth.plots(outcome))
    yield Section(phrases.REMOVED, phrases.removed(outcome.having(Verdict.SKIPPED)), 10)
    yield Section(
        counted("Changed lines that nothing measures, in {} functions", len(outcome.unmeasured)),
        wording.unmeasured(outcome),
        5,
        wording.TO_MEASURE,
    )
    yield Section(
        f"Tests of the repository that were left out ({len(outcome.tests_left_out)})",
        wording.tests_left_out(outcome),
        5 * (evidence.ALL_TESTS in outcome.tests_left_out),
    )
    yield Section(f"{growth.CHECKED} ({len(outcome.sizes_checked)})", outcome.sizes_checked)
    failing = [note for note in outcome.notes if UNREACHED_FAILURE in note]
    yield Section(f"Cases that already fail on base, and are not reached ({len(failing)})", failing)
    yield Section(
        f"Cases that the change does not reach ({len(outcome.left_out)})", outcome.left_out
    )
