"""Corrects a series' absolute times, and keeps every ratio.

All times of a case are multiples of its reference's, which may be from a day of heavy load.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from ..base.progress import counted
from ..suite.catalog import Case
from .recorder import CLEARLY_FASTER, Recorder
from .result_file import ResultFile


def correct(recorder: Recorder, cases: Sequence[Case]) -> None:
    """Rescales the cases whose reference has run clearly faster, or has no uncertainty stored."""
    series, unsure = recorder.series, defaultdict[str, list[Case]](list)
    timings = (case for case in cases if case.measure in ("time", "timeraw"))
    references = {case: found for case in timings if (found := recorder.reference(case))}
    for case, (commit, point) in references.items():
        if not point.level_error and case not in recorder.quietest:
            unsure[commit].append(case)
    for commit, group in unsure.items():
        title = counted("Measuring {} references again", len(group))
        recorder.engine.progress.say(f"{title} on {commit[:8]}")
        recorder.measure(series.files[commit], group)
    changed: dict[str, ResultFile] = {}
    for case in references.keys() & recorder.quietest.keys():
        (_, stored), (level, error) = references[case], recorder.quietest[case]
        scale = level / (stored.value or math.inf)
        if not stored.level_error or scale < 1 / CLEARLY_FASTER:
            changed |= {f.commit: f for f in series.files.values() if f.rescale(case, scale, error)}
    if changed:
        recorder.engine.progress.say("The absolute times were corrected. Every ratio is as before")
        series.save_together(list(changed.values()))
