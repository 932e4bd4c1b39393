"""The outcome on standard output, the verdict first."""

import textwrap

from ...base import shell
from ...base.progress import Terminal
from ...phrases import results as phrases
from ...phrases.causes import in_brief
from ...stats.decision import Verdict
from ..outcome import Outcome
from . import columns, environments, findings, wording

_STYLES = {
    **dict.fromkeys(("fail", "error", Verdict.BROKEN, Verdict.SLOWER), "bold red"),
    **dict.fromkeys(("pass", Verdict.FASTER, Verdict.FIXED), "bold green"),
    Verdict.UNDECIDED: "yellow",
}


def show(outcome: Outcome, every_case: bool = False, show_output: bool = False) -> None:
    console = Terminal(highlight=False)

    def say(text: str = "", indent: int = 0, style: str | None = None) -> None:
        console.out(textwrap.indent(shell.printable(text), " " * indent), style=style)

    say(f"{outcome.verdict.upper()}: {outcome.summary}", style=_STYLES[outcome.verdict])
    found = findings.of(outcome)
    for number, finding in enumerate(found, 1):
        say(
            f"{number}. {finding.title()}{wording.standing(outcome, finding.worst.source)}",
            2,
            "bold",
        )
    if outcome.base and outcome.head:
        say(f"base {outcome.base.title}\nhead {outcome.head.title}", 2)
    reasons = outcome.error, outcome.head_error, *outcome.missing_evidence
    for text in (
        ", ".join(wording.environment(outcome)),
        wording.outputs(outcome),
        *reasons,
        *outcome.notes,
    ):
        if text:
            say(text, 2)
    if outcome.head_error or outcome.identical:
        return
    blocking = outcome.blocking
    ranked = (rise.source for finding in found for rise in finding.rises)
    slower = [result for result in ranked if result.verdict is Verdict.SLOWER]
    rest = (v for v in Verdict if v not in (Verdict.BROKEN, Verdict.SLOWER))
    results = [*outcome.having(Verdict.BROKEN), *slower, *outcome.having(*rest)]
    results = phrases.without_removed(results)
    # One cause is told once.
    repeats = set() if every_case or show_output else findings.repeats(outcome, found)
    alike = wording.alike(results)
    for result in (result for result in results if result.case.name in alike):
        output = result.output if show_output else ""
        if (result.verdict is Verdict.SAME or result.is_unsampled) and not (
            every_case or result.note or wording.is_finding(result) or output
        ):
            continue
        say(phrases.line(result), style=_STYLES.get(result.verdict))
        if result.case in repeats:
            continue
        note = shell.tail(result.note, 100 if show_output else 8)
        others = wording.also_failing(alike[result.case.name], None if every_case else 3)
        evidence = *columns.lines(result), phrases.outputs(result), in_brief(result.causes)
        culprit = environments.attribution(outcome, result)
        remarks = *phrases.decisions(result), *phrases.hidden_costs(result)
        for text in culprit, *remarks, note, others, *evidence, output:
            if text:
                say(text, 10)
        if result in blocking or result.is_suspect(outcome.factor):
            say(f"$ {wording.reproduce(outcome, result)}", 10, "dim")
    if removed := phrases.removed(outcome.having(Verdict.SKIPPED), None if every_case else 3):
        say(f"{phrases.REMOVED}:", style="yellow")
        say("\n".join(removed), 2)
    for name in outcome.left_out if every_case else ():
        say(f"left out  {name}")
    if outcome.unmeasured:
        say(f"{wording.UNMEASURED}:", style="yellow")
        say("\n".join(wording.unmeasured(outcome, None if every_case else 15)), 2)
        say(wording.TO_MEASURE, 2)
    if outcome.tests_left_out:
        say(f"{wording.TESTS_LEFT_OUT}:")
        say("\n".join(wording.tests_left_out(outcome)[: None if every_case else 5]), 2)
