"""`asv compare` and `asv show`. Both check the results first: asv would skip a damaged file."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv.machine import Machine

from ..base.errors import BenchError
from ..history import results_folder
from ..suite import selection


def compare(original: Callable[..., Any], conf: Any, args: Any) -> Any:
    measured: dict[str, set[str]] = {}
    for result in results_folder.read(Path(conf.results_dir)):
        measured.setdefault(result.params["machine"], set()).add(result.commit)
    # A clone holds the committed machine's results beside the user's own.
    if args.machine is None:
        wanted = set(map(conf.history.repository.commit, (args.revision1, args.revision2)))
        able = [name for name, commits in measured.items() if wanted <= commits]
        if Machine.get_unique_machine_name() in able:
            args.machine = Machine.get_unique_machine_name()
        elif len(able) == 1:
            args.machine = able[0]
        elif not able:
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
