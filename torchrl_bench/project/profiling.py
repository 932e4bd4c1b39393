"""Profiles one case and shows the result, for both front ends."""

from collections.abc import Sequence
from pathlib import Path

from ..base.progress import Terminal
from ..measure.workbench import Workbench
from ..timing import profile, profile_report

FOLDER = "torchrl-bench-profile"


def show(bench: Workbench, name: str | None, patterns: Sequence[str], folder: Path) -> None:
    found = profile.run(bench, name, profile.only(bench.select("full", patterns)))
    Terminal().say(*profile_report.lines(found), *found.commit.left_out_edits(bench.repo))
    flame, trace = profile_report.write(found, folder)
    Terminal().say("", f"The flame graph is {flame}, and speedscope opens {trace}")
