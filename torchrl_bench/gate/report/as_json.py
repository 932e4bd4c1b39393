"""report.json. Programs read it, so fields may be added, but removing one needs an upgrade step."""

import json
from dataclasses import asdict
from typing import Any

from ...measure.verdicts.tally import CaseResult
from ..outcome import Outcome
from . import as_markdown, commands, content, growth
from .rows import Row

VERSION = 1


def _case(outcome: Outcome, result: CaseResult, row: Row | None) -> dict[str, Any]:
    figures = (
        asdict(result.interval) if result.interval else dict.fromkeys(("ratio", "low", "high"))
    )
    grown = outcome.growth.get(result.case.name)
    attribution = outcome.attributions.get(result.case.name)
    return {
        "name": result.case.name,
        "profile": result.case.profiles[0],
        "verdict": result.verdict,
        **figures,
        "accepted": result.accepted,
        "accepted_for": result.accepted_for or None,
        "advisory": result.advisory or None,
        "own_factor": result.case.own_factor,
        "factor_reason": result.case.factor_reason or None,
        "pairs": result.pairs,
        "log_ratios": [round(value, 5) for value in result.log_ratios],
        "seconds": round(result.seconds, 2),
        "base": result.base,
        "head": result.head,
        "samples": {side: [float(f"{x:.6g}") for x in xs] for side, xs in result.samples.items()},
        "judged": result.case.judged,
        "floor": result.case.floor,
        "unit": result.case.unit,
        "rate": result.case.rate or None,
        "note": result.note or None,
        "hidden_costs": [asdict(cost) for cost in result.hidden_costs],
        "cut_short": result.cut_short,
        "only_measure": result.only_measure,
        "suspicion": result.suspicion or None,
        "causes": result.causes and asdict(result.causes),
        "attribution": attribution and {"culprits": attribution.culprits, **asdict(attribution)},
        "size": dict(result.case.size),
        "growth": grown and {"sentence": growth.sentence(outcome, [result]), **asdict(grown)},
        "counts": [asdict(count) for count in result.counts],
        "outputs": result.output_state,
        "output_difference": result.outputs or None,
        "reproduce": commands.reproduce(outcome, result),
        "shown": row and _shown(row),
    }


def _shown(row: Row) -> dict[str, Any]:
    told = {"label": row.label, "standing": row.standing, "reason": row.reason}
    return told | row.change._asdict()


def document(outcome: Outcome) -> dict[str, Any]:
    report = content.of(outcome)
    rows = {row.name: row for row in report.rows}
    return {
        "version": VERSION,
        "verdict": outcome.verdict,
        "headline": report.headline or None,
        "summary": report.summary,
        "findings": [asdict(item) for item in report.items],
        "actions": [asdict(action) for action in report.actions],
        "speed_up": report.speed_up and as_markdown.speed_up(report.speed_up),
        "error": outcome.error or outcome.head_error or None,
        "missing_evidence": outcome.missing_evidence,
        "identical": outcome.identical,
        "factor": outcome.factor,
        "quick": outcome.quick,
        "strict": outcome.strict,
        "seconds": round(outcome.seconds, 1),
        "base": outcome.base and asdict(outcome.base),
        "head": outcome.head and asdict(outcome.head),
        "differences": [asdict(difference) for difference in outcome.differences],
        "shard": outcome.shard and asdict(outcome.shard),
        "settings": outcome.variables,
        "notes": outcome.notes,
        "left_out": outcome.left_out,
        "sizes_checked": outcome.sizes_checked,
        "unmeasured": [asdict(function) for function in outcome.unmeasured],
        "changed_lines": asdict(outcome.lines),
        "tests": [_case(outcome, result, rows.get(result.case.name)) for result in outcome.tests],
        "tests_left_out": dict(outcome.tests_left_out),
        "cases": [_case(outcome, result, rows.get(result.case.name)) for result in outcome.results],
    }


def render(outcome: Outcome) -> str:
    # A lone surrogate, as from a file name that is not UTF-8, would make strict readers refuse it.
    valid = json.dumps(document(outcome), ensure_ascii=False).encode(errors="replace")
    return json.dumps(json.loads(valid), indent=1, allow_nan=False) + "\n"
