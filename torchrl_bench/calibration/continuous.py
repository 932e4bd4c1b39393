"""Runs `asv continuous` as a user does: a whole command, in a process of its own."""

import json
import os
import sys
import time
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from ..base import paths, settings, shell
from . import neighbour


class Run(NamedTuple):
    exit_code: int
    seconds: float
    output: str
    report: dict[str, Any]
    """report.json. Empty if the command wrote none."""


def run(
    repo: Path,
    *arguments: str,
    reports: Path,
    busy: bool = False,
    variables: Mapping[str, str] | None = None,
) -> Run:
    """Give every run the same `reports` folder: its path is in a variable that may key a cache."""
    file = reports / "report.json"
    file.unlink(missing_ok=True)
    own = {settings.REPO: str(repo), settings.PREFIX + "REPORT": str(reports)}
    command = [sys.executable, "-m", "asv", "continuous", *arguments]
    with neighbour.busy() if busy else nullcontext():
        started = time.monotonic()
        done = shell.tethered(
            command, env={**os.environ, **own, **(variables or {})}, cwd=paths.PROJECT
        )
        seconds = round(time.monotonic() - started, 1)
    output = (done.stderr + done.stdout).decode(errors="replace")
    return Run(
        done.returncode, seconds, output, json.loads(file.read_text()) if file.exists() else {}
    )
