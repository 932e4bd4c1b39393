"""Profiles cases and shows the result, for both front ends."""

from collections.abc import Sequence
from pathlib import Path

from ..base import output
from ..base.progress import Terminal
from ..measure.workbench import Workbench
from ..timing import profile, profile_ranking, profile_report

FOLDER = "torchrl-bench-profile"
_ROWS, _ROWS_IN_FILE = 5, 30


def show(
    bench: Workbench, name: str | None, patterns: Sequence[str], folder: Path, among: str = "full"
) -> None:
    """Shows the profile of a single case, or a ranking if several cases match."""
    cases = profile.timings(bench.select(among, patterns))
    found = profile.run(bench, name, cases)
    left_out = found[0].commit.left_out_edits(bench.repo)
    if len(cases) > 1:
        Terminal().say(*profile_ranking.lines(found, _ROWS), *left_out)
        file = folder / "ranking.txt"
        output.write(file, "\n".join([*profile_ranking.lines(found, _ROWS_IN_FILE), ""]))
        Terminal().say("", f"{file} has longer lists. One case alone gets a flame graph.")
    else:
        Terminal().say(*profile_report.lines(found[0]), *left_out)
        flame, trace = profile_report.write(found[0], folder)
        Terminal().say("", f"The flame graph is {flame}, and speedscope opens {trace}")
