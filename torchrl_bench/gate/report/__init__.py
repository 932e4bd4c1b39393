"""An outcome as text for the terminal, and as report.md, report.json and report.html."""

from pathlib import Path

from ...base import store
from ...base.errors import BenchError
from ..outcome import Outcome
from . import as_html, as_json, as_markdown

_FILES = {"report.md": as_markdown, "report.html": as_html, "report.json": as_json}


def prepare(folder: Path) -> None:
    """Fails before the measuring does, and leaves no earlier verdict to be taken for this one."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (folder / name).touch()
            (folder / name).unlink()
    except OSError as error:
        raise BenchError(f"Cannot write a report in {folder}: {error.strerror}.") from None


def write(outcome: Outcome, folder: Path) -> None:
    for name, module in _FILES.items():
        store.write(folder / name, module.render(outcome))
