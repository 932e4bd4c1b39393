"""What `torchrl-bench list` prints."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.table import Table
from rich.text import Text

from ..base.progress import Terminal, counted
from ..base.settings import PROFILES
from . import catalog
from .catalog import Case

_MOST_VALUES = 8


def without_gpu(hidden: int) -> str:
    left_out = counted("Left out {} CUDA cases, since this machine has no GPU.", hidden)
    return f"{left_out} `--format lines` prints every case."


def line(case: Case) -> str:
    """A listing's line: the case's smallest profile, then its name. Programs parse this format."""
    return f"{case.profiles[0]:6}{case.name}"


def show(suite: Path, cases: Sequence[Case], has_gpu: bool, by_name: bool) -> None:
    """Prints the cases that can run here: as a table of their classes, or else by name."""
    terminal, here = Terminal(), [case for case in cases if has_gpu or not case.cuda]
    if by_name:
        terminal.say(*map(line, here))
    else:
        axes = {entry["name"]: entry["param_names"] for entry in catalog.as_asv_discovers(suite)}
        terminal.print(_table(here, axes))
    counts = (f"{sum(name in case.profiles for case in here)} in {name}" for name in PROFILES)
    terminal.say("", f"Cases that can run here: {', '.join(counts)}.")
    if hidden := len(cases) - len(here):
        terminal.say(without_gpu(hidden))
    if not by_name:
        terminal.say("`-b PATTERN` prints the names of the cases that match.")


def _table(cases: Sequence[Case], param_names: Mapping[str, Sequence[str]]) -> Table:
    """A row for each class, or function outside one: its cases by profile, and its parameters."""
    groups: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        owner = case.benchmark.rpartition(".")[0]
        groups[owner if owner.rpartition(".")[2][:1].isupper() else case.benchmark].append(case)
    rows = Table(box=None, pad_edge=False)
    rows.add_column("benchmark", no_wrap=True)
    for profile in PROFILES:
        rows.add_column(profile, justify="right", no_wrap=True)
    rows.add_column("parameters", overflow="fold")
    for name, group in groups.items():
        counts = (sum(profile in case.profiles for case in group) for profile in PROFILES)
        rows.add_row(Text(name), *(str(n or "") for n in counts), _parameters(group, param_names))
    return rows


def _parameters(cases: Sequence[Case], param_names: Mapping[str, Sequence[str]]) -> Text:
    axes: dict[str, dict[str, None]] = defaultdict(dict)
    for case in cases:
        for axis, value in zip(param_names[case.benchmark], case.params, strict=True):
            axes[axis][value.strip("'")] = None
    shown = []
    for axis, values in axes.items():
        more = f" and {len(values) - _MOST_VALUES} more" * (len(values) > _MOST_VALUES)
        # An axis with one value, such as the device without a GPU, offers no choice.
        if len(values) > 1:
            listed = ", ".join(list(values)[:_MOST_VALUES])
            shown.append(Text.assemble((f"{axis}: ", "dim"), listed, more))
    return Text("; ").join(shown)
