"""`asv compare` and `asv show`. Both check the results first: asv would skip a damaged file."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv.machine import Machine

from ..base.errors import BenchError
from ..history import results_folder
from ..suite import selection

log = logging.getLogger(__name__)


def compare(original: Callable[..., Any], conf: Any, args: Any) -> Any:
    measured: dict[str, Counter[str]] = defaultdict(Counter)
    for result in results_folder.read(Path(conf.results_dir)):
        figures = sum(len(row.points) for row in result.rows.values())
        measured[result.params["machine"]][result.commit] += figures
    # A clone holds the committed machines' results beside the user's own.
    if args.machine is None:
        wanted = set(map(conf.history.repository.commit, (args.revision1, args.revision2)))
        able = [name for name, commits in measured.items() if wanted <= commits.keys()]
        if Machine.get_unique_machine_name() in able:
            args.machine = Machine.get_unique_machine_name()
        elif able:
            args.machine = max(able, key=lambda name: min(measured[name][c] for c in wanted))
            if len(able) > 1:
                log.info("Comparing on %s. -m takes another of %s", args.machine, ", ".join(able))
        else:
            raise BenchError("No machine has results for both commits. Run them first.")
    return original(conf, args)


def show(original: Callable[..., Any], conf: Any, args: Any) -> Any:
    results_folder.check(Path(conf.results_dir))
    listed = results_folder.benchmarks(Path(conf.results_dir)).values()
    if args.bench and listed:
        # Our own matching, which takes a pasted name and has a time limit.
        names = [name for benchmark in listed for name in benchmark.case_names()]
        chosen = [name for text in args.bench for name in selection.matching_names(names, text)]
        if not chosen:
            raise BenchError(
                f"No case matches {' or '.join(map(repr, args.bench))}. {selection.LIST}"
            )
        args.bench = [f"^(?:{'|'.join(map(re.escape, chosen))})$"]
    return original(conf, args)
