"""A bisection's finding, as lines for the terminal."""

from ..phrases import results as phrases
from ..phrases.causes import in_brief
from ..repo.git import Repository
from ..stats.decision import CHANGED, Verdict
from .run import Finding, Step


def lines(
    finding: Finding, repo: Repository, factor: float, direction: Verdict | None = None
) -> list[str]:
    followed, largest = finding.ends[0], finding.largest(direction)
    factor = followed.case.factor(factor)
    told = [f"Over the whole range: {phrases.line(result)}" for result in finding.ends]
    told += phrases.decisions(followed)
    if len(finding.ends) > 1:
        told.append(f"Only {followed.case.name} was searched.")
    if finding.steps:
        told.append(f"The steps of {followed.case.name}:")
        told += [line for step in finding.steps for line in _step(step, repo)]
    if largest:
        return [*told, f"The largest step: {largest.candidate.commit}"]
    if finding.is_inconclusive(factor):
        return [*told, "Sampling ended before a change was confirmed. Try a quieter machine."]
    if followed.verdict not in CHANGED and not finding.steps:
        flat = all(result.verdict is not Verdict.UNDECIDED for result in finding.ends)
        why = "The range is flat" if flat else "The two ends could not be told apart"
        return [*told, f"{why} at a factor of {factor:g}. No commit is named."]
    advice = "" if finding.steps else " Try a smaller --factor."
    return [*told, f"No single commit is confirmed beyond a factor of {factor:g}.{advice}"]


def _step(step: Step, repo: Repository) -> list[str]:
    commit, versions = step.candidate.commit, " to ".join(step.tensordicts or ())
    details = [
        f"{step.result.verdict} {phrases.change(step.result)}",
        *phrases.hidden_costs(step.result),
        *[f"tensordict changes here too, from {versions}"] * bool(versions),
        *(
            f"or {other[:8]} {repo.subject(other)}, which could not be measured"
            for other in step.candidate.untestable
        ),
        *in_brief(step.result.causes).splitlines(),
    ]
    title = f"{commit[:8]} {repo.subject(commit)}"
    if step.backwards:
        lost = f"{commit[:8]}..{step.candidate.before[:8]}"
        title = f"The loss of the commits that only GOOD's branch has, {lost}"
    return [f"  {title}", *(f"      {line}" for line in details)]
