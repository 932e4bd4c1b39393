"""`asv continuous` as the paired gate."""

import logging
import os
import sys
from typing import Any

from asv.commands import make_argparser
from asv.console import log as asv_log
from asv.util import UserError

from ..base import inputs, paths, settings
from ..base.errors import BenchError
from ..gate import report
from ..gate.request import Request
from ..measure.verdicts.sequential import Effort
from ..project.gating import run_gate
from ..stats.decision import DEFAULT_FACTOR
from . import asv_environments

log = logging.getLogger(__name__)

_NO_RESULTS = "the gate stores no results"
_IGNORED = {
    "attribute": "--attribute is ignored: the gate chooses its own sampling",
    "interleave_rounds": "--interleave-rounds and its opposite are ignored: the sides take turns",
    "use_stats": "--no-stats is ignored: a verdict needs an interval",
    "launch_method": "--launch-method is ignored: the gate starts its own processes",
    "split": "--split is ignored: cases are always grouped by verdict",
    "sort": "--sort is ignored: the worst cases come first",
    "machine": f"--machine is ignored: {_NO_RESULTS}",
    "record_samples": f"--record-samples and its opposite are ignored: {_NO_RESULTS}",
    "append_samples": f"--append-samples is ignored: {_NO_RESULTS}",
}


def _typed() -> dict[str, Any]:
    """Parses the command line again, so that asv's defaults, such as factor 1.1, are left out."""
    parser, subparsers = make_argparser()
    subparsers.choices["continuous"].set_defaults(**dict.fromkeys([*_IGNORED, "factor"]))
    return {k: v for k, v in vars(parser.parse_args(sys.argv[1:])).items() if v is not None}


def log_plainly() -> None:
    """Logs directly to stderr. asv's log leaves lines open, and progress would run into them."""
    asv_log.flush()
    own_log = logging.getLogger("torchrl_bench")
    own_log.propagate = False
    own_log.addHandler(logging.StreamHandler())


def run(conf: Any, args: Any) -> int:
    typed, project = _typed(), asv_environments.project_of(conf)
    if cores := typed.get("attribute", {}).pop("cpu_affinity", None):
        os.sched_setaffinity(0, cores)
    for option, message in _IGNORED.items():
        if typed.get(option, {}) != {}:
            log.warning("%s. %sSTOCK_CONTINUOUS=1 runs asv's own", message, settings.PREFIX)
    request = Request(
        base=args.base or f"{args.branch}^",
        head=args.branch,
        profile=project.settings.profile,
        patterns=args.bench or (),
        factor=inputs.factor(str(typed.get("factor", DEFAULT_FACTOR))),
        effort=Effort(quick=args.quick),
        affected=project.settings.measures_what_is_reached(args.bench or ()),
        tests=project.settings.measures_with_tests(args.bench or ()),
    )
    log_plainly()
    try:
        project.environment = asv_environments.single(conf, args.env_spec)
    except UserError as error:
        raise BenchError(str(error)) from None
    folder = project.settings.report
    return report.deliver(
        lambda: run_gate(project, request),
        paths.from_user(folder) if folder else None,
        every_case=not args.only_changed,
        show_output=args.show_stderr,
    )
