"""Profiles both sides of each step in a series, and stores the causes with the later commit."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from ..base.errors import BuildError
from ..measure import engine, explain
from ..measure.sides.lanes import ImportFailure
from ..suite.catalog import Case
from . import steps
from .result_schema import StoredCauses
from .steps import Policy, Step
from .stored import Series
from .subjects import Subjects
from .timeline import Timeline

log = logging.getLogger(__name__)


def store_causes(
    subjects: Subjects,
    series: Series,
    main: str,
    commits: Sequence[str],
    cases: Sequence[Case],
    policy: Policy,
) -> None:
    """Explains the steps that start or end at one of `commits`, and that have no causes yet."""
    bench, chosen, shown = subjects.bench, set(commits), series.shown
    timeline = Timeline(bench.repo, main)
    line = timeline.main_line(shown.values())
    unexplained: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for case in filter(explain.can_explain, engine.reported(cases)):
        for step in steps.find(case, line, policy):
            if not step.causes and {step.before, step.after} & chosen:
                unexplained[step.before, step.after].append(step)
    if not unexplained:
        return
    changed = {step.case: None for found in unexplained.values() for step in found}
    with engine.start(bench, list(changed)) as measuring:
        for (before, after), found in unexplained.items():
            span = " to ".join(timeline.commits[commit].label for commit in (before, after))
            measuring.progress.say(f"Finding the causes of the steps from {span}")
            try:
                base = subjects.build(series, series.files[before])
                measuring.use(base, subjects.build(series, series.files[after], like=base))
                explained = measuring.profile({step.case: step.verdict for step in found})
            except (BuildError, ImportFailure) as error:
                log.warning("No causes were found for the steps from %s. %s", span, error)
                continue
            file = series.files[after]
            for step in found:
                case, causes = step.case, explained[step.case]
                causes = causes.within(step.new - step.old) if case.unit == "seconds" else causes
                found_today = StoredCauses.model_validate(
                    {"base": before, "version": case.version, **vars(causes)}, from_attributes=True
                )
                # The causes are on the corrected scale. Store them on that of the file's own times.
                stored, today = (
                    point and point.value for point in (file.point(case), shown[after].point(case))
                )
                file.causes[case.name] = found_today.scaled(
                    stored / today if stored and today else 1
                )
            series.save(file)
