"""`asv find`, answered by the paired bisection."""

import logging
from typing import Any

from ..base.errors import BenchError
from ..base.progress import Terminal
from ..bisect import report, run
from ..history import ranges
from ..stats.decision import DEFAULT_FACTOR, Verdict
from ..suite.catalog import Judged
from . import asv_environments, continuous

log = logging.getLogger(__name__)


def find(_: Any, conf: Any, args: Any) -> int:
    project = asv_environments.project_of(conf)
    project.environment = asv_environments.single(conf, args.env_spec)
    commits = project.history.repository.first_parents(*ranges.words(args.range))
    if not commits:
        raise BenchError(f"{args.range!r} holds no commit. In OLD..NEW, the older one comes first.")
    bench = project.workbench()
    cases = [case for case in bench.select("full", [args.bench]) if case.judged is Judged.SAMPLED]
    # As in asv, a whole benchmark's name means that one alone.
    cases = [case for case in cases if case.benchmark == args.bench] or cases
    cases = [case for case in cases if project.settings.profile in case.profiles] or cases
    if not cases:
        raise BenchError("Only times and memory can be searched. Choose the workload's timing.")
    cases = list(map(project.thresholds("HEAD").applied, cases))
    good = bench.repo.object_id(f"{commits[-1]}^") or commits[-1]
    continuous.log_plainly()
    if args.machine or args.launch_method or args.show_stderr or args.parallel != 1:
        log.warning("-m, -e, --parallel and --launch-method are ignored: this is `bisect`")
    direction = Verdict.FASTER if args.invert else Verdict.SLOWER
    finding = run.bisect(bench, good, commits[0], cases, DEFAULT_FACTOR, direction)
    lines = report.lines(finding, bench.repo, DEFAULT_FACTOR, direction)
    if largest := finding.largest(direction):
        what = "improvement" if args.invert else "regression"
        lines[-1] = f"Greatest {what} found: {largest.candidate.commit[:8]}"
    Terminal().say(*lines)
    return 0 if largest or not finding.is_inconclusive(DEFAULT_FACTOR) else 1
