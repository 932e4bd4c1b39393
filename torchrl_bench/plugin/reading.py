"""`asv compare` and `asv show`. Both check the results first: asv would skip a damaged file."""

import functools
import itertools
import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from asv import results as asv_results
from asv import util
from asv.commands.compare import Compare
from asv.commands.show import Show
from asv.console import log as asv_log

from ..base.errors import BenchError
from ..base.progress import counted
from ..history import ranges, results_folder, whose
from ..history.result_file import ResultFile
from ..phrases import amounts
from ..suite import catalog, selection
from .asv_environments import project_of
from .patching import wrap

log = logging.getLogger(__name__)

_PAIRED = re.compile(r"-paired-[0-9a-f]+$")
"""What a paired series adds to its environment's name."""
_POINT = re.compile(r"\+([0-9a-f]{8})$")
"""What follows a commit in the label of one of its points."""


class _Key(NamedTuple):
    env_name: str
    benchmark: str
    params: tuple[str, ...]

    @property
    def name(self) -> str:
        return catalog.case_name(self.benchmark, self.params)

    @property
    def axes(self) -> list[list[str]]:
        """A grid of this one point."""
        return [[value] for value in self.params]


def compare(original: Callable[..., Any], conf: Any, args: Any) -> Any:
    files = results_folder.read(Path(conf.results_dir))
    sides = [_points(conf, name, files) for name in (args.revision1, args.revision2)]
    measured = [Counter[str](), Counter[str]()]
    for counts, side in zip(measured, sides, strict=True):
        for file in side:
            counts[file.params["machine"]] += sum(len(row.points) for row in file.rows.values())
    # A clone holds the committed machines' results beside the user's own.
    if args.machine is None:
        able = sorted(measured[0].keys() & measured[1].keys())
        if (own := project_of(conf).machine_name) in able:
            args.machine = own
        elif able:
            args.machine = max(able, key=(measured[0] & measured[1]).__getitem__)
            if len(able) > 1:
                log.info("Comparing on %s. -m takes another of %s", args.machine, ", ".join(able))
        else:
            raise BenchError("No machine has results for both commits. Run them first.")
    args.revision1, args.revision2 = (_POINT.sub("", n) for n in (args.revision1, args.revision2))
    wrap(Compare, "print_table", functools.partial(_print_tables, sides))
    return original(conf, args)


def _points(conf: Any, name: str, files: Sequence[ResultFile]) -> list[ResultFile]:
    """Each series' file for a commit: its newest point, or the one that COMMIT+POINT names."""
    commit, point = conf.history.repository.commit(_POINT.sub("", name)), _POINT.search(name)
    chosen = (f for f in files if f.torchrl == commit and (not point or f.commit[:8] == point[1]))
    by_age = sorted(chosen, key=lambda file: file.since)
    return list({(file.params["machine"], file.env_name): file for file in by_age}.values())


def _print_tables(
    sides: Sequence[Sequence[ResultFile]],
    original: Callable[..., Any],
    conf: Any,
    first: str,
    second: str,
    **options: Any,
) -> None:
    """Prints each case once: from its paired figures, or else from its raw ones."""
    machine, envs = options["machine"], options["env_names"]
    old_files, new_files = (
        {
            file.env_name: file
            for file in side
            if file.params["machine"] == machine and (envs is None or file.env_name in envs)
        }
        for side in sides
    )
    before = _results_of(first, machine, old_files.values())
    after = _results_of(second, machine, new_files.values())
    if not old_files.keys() & new_files.keys():
        raise BenchError(
            f"No series of {machine} has both commits, and figures of two series cannot be "
            f"compared. {first[:8]} is in {', '.join(old_files)}, and {second[:8]} in "
            f"{', '.join(new_files)}. Add them to one with `asv run`, or use `torchrl-bench gate`."
        )
    failed = {
        key for key in after if after[key].get_result_value(key.benchmark, key.axes) == [None]
    }
    shown = before.keys() & after.keys() | failed
    listed = results_folder.benchmarks(Path(conf.results_dir))
    # asv would call a higher rate worse.
    rates = {k for k in shown - failed if k.benchmark in listed and listed[k.benchmark].rate}
    paired = {key for key in shown - rates if _PAIRED.search(key.env_name)}
    raw = shown - rates - paired - set(map(_as_raw, paired))
    if raw:
        log.warning(
            "%s have only raw figures on one commit or both. Those were not measured in pairs, so "
            "a marked change may be the machine's. `asv run` adds paired ones",
            counted("{} cases", len(raw)),
        )
    asv_log.flush()
    for env_name in sorted({key.env_name for key in shown} & old_files.keys()):
        if moved := whose.in_words(whose.differences(old_files[env_name], new_files[env_name])):
            print(f"\nDependencies differ too, so a change may be theirs: {', '.join(moved)}")
    for keys, title in (
        (paired, "Paired figures"),
        (raw, "Raw figures, which were not measured in pairs. They follow the machine's speed too"),
    ):
        if keys:
            if paired or keys is raw:
                print(f"\n{title}:")
            old, new = (_rows(side, keys, machine) for side in (before, after))
            original(conf, first, second, resultset_1=old, resultset_2=new, **options)
    if rates:
        print("\nRates, where higher is better:")
    for key in sorted(rates):
        figures = (_rate(side[key], key, listed[key.benchmark].rate) for side in (before, after))
        print(f"  {key.name}: {' → '.join(figures)}")
    if single := set(map(_as_raw, before | after)) - set(map(_as_raw, shown)):
        left_out = counted("{} cases", len(single))
        print(f"\nLeft out: {left_out} that only one commit has. `asv show COMMIT` prints those.")


def _rate(result: Any, key: _Key, unit: str) -> str:
    (seconds,) = result.get_result_value(key.benchmark, key.axes)
    return amounts.rate(seconds, unit) if seconds else "failed"


def _as_raw(key: _Key) -> _Key:
    return key._replace(env_name=_PAIRED.sub("", key.env_name))


def _results_of(commit: str, machine: str, files: Iterable[ResultFile]) -> dict[_Key, Any]:
    """asv's `Results` that hold each figure or failure of a commit."""
    found = {
        _Key(result.env_name, benchmark, params): result
        for result in (asv_results.Results.load(str(file.path)) for file in files)
        for benchmark in result.get_all_result_keys()
        for params in _measured(result, benchmark)
    }
    if not found:
        raise BenchError(f"{machine} has no results for {commit[:8]}. Run that commit first.")
    return found


def _measured(result: Any, benchmark: str) -> list[tuple[str, ...]]:
    """The points of a benchmark's grid that have a figure or a failure."""
    axes = result.get_result_params(benchmark)
    points = zip(itertools.product(*axes), result.get_result_value(benchmark, axes), strict=True)
    return [params for params, value in points if not util.is_nan(value)]


def _rows(results: dict[_Key, Any], keys: set[_Key], machine: str) -> Iterator[tuple[Any, ...]]:
    """One row for each key, as `Compare.print_table` takes them."""
    for key in keys:
        name, axes = key.benchmark, key.axes
        figures: tuple[Any, ...] = [math.nan], None, None, None
        if result := results.get(key):
            readers = result.get_result_value, result.get_result_stats, result.get_result_samples
            figures = *(read(name, axes) for read in readers), result.benchmark_version.get(name)
        yield name, axes, *figures, machine, key.env_name


def show(original: Callable[..., Any], conf: Any, args: Any) -> Any:
    if args.commit and ranges.ends(args.commit, None)[0] != args.commit:
        raise BenchError(
            f"`asv show` takes one commit. For a range: torchrl-bench show {args.commit}"
        )
    results_folder.check(Path(conf.results_dir))
    listed = results_folder.benchmarks(Path(conf.results_dir)).values()
    names = [name for benchmark in listed for name in benchmark.case_names()]
    if args.bench and listed:
        # Our own matching, which takes a pasted name and has a time limit.
        names = [name for text in args.bench for name in selection.matching_names(names, text)]
        if not names:
            raise BenchError(
                f"No case matches {' or '.join(map(repr, args.bench))}. {selection.LIST}"
            )
        args.bench = [f"^(?:{'|'.join(map(re.escape, names))})$"]
    wrap(Show, "_print_benchmark", functools.partial(_print_measured, set(names)))
    return original(conf, args)


def _print_measured(
    chosen: set[str],
    original: Callable[..., Any],
    machine: str,
    result: Any,
    benchmark: dict[str, Any],
    **options: Any,
) -> None:
    """Prints the smallest grid that holds the chosen cases' results.

    asv would print the whole grid, and "failed" for each point that the file lacks.
    """
    name = benchmark["name"]
    measured = (_Key(result.env_name, name, params) for params in _measured(result, name))
    keys = [key for key in measured if key.name in chosen]
    if benchmark.get("rate"):
        for key in keys:
            figure = _rate(result, key, benchmark["rate"])
            print(f"{key.name} [{machine}/{key.env_name}]\n  {figure}\n")
    elif keys:
        axes = [list(dict.fromkeys(axis)) for axis in zip(*(k.params for k in keys), strict=True)]
        # asv loads missing statistics as {}, which --details would print as "failed".
        result._stats[name] = result._stats[name] and [each or None for each in result._stats[name]]
        original(machine, result, {**benchmark, "params": axes}, **options)
