"""An outcome as text for the terminal, and as report.md, report.json and report.html."""

from collections.abc import Callable
from pathlib import Path

from ...base import output
from ...base.errors import BenchError
from ...stats.decision import DEFAULT_FACTOR
from ..outcome import Outcome
from . import as_html, as_json, as_markdown, terminal

_FILES = {"report.md": as_markdown, "report.html": as_html, "report.json": as_json}


def prepare(folder: Path) -> None:
    """Checks that the folder can be written, and removes the reports of an earlier run."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            output.clear(folder / name)
    except OSError as error:
        raise BenchError(f"Cannot write a report in {folder}: {error.strerror}.") from None


def write(outcome: Outcome, folder: Path) -> None:
    for name, module in _FILES.items():
        output.write(folder / name, module.render(outcome))


def deliver(
    compare: Callable[[], Outcome],
    folder: Path | None,
    every_case: bool = False,
    show_output: bool = False,
    unfold: bool = False,
) -> int:
    """Shows an outcome and writes its reports, even for an error. Returns the exit code."""
    if folder:
        prepare(folder)
    try:
        outcome = compare()
    except BenchError as error:
        outcome = Outcome(DEFAULT_FACTOR, error=str(error))
    # The terminal comes first, so that a full disk does not lose the verdict.
    terminal.show(outcome, every_case, show_output, unfold)
    if folder:
        write(outcome, folder)
    return outcome.exit_code
