"""`torchrl-bench doctor` and `torchrl-bench clean`."""

import argparse
from collections.abc import Iterator

from ..base import paths, settings, usage
from ..base.errors import BenchError
from ..base.progress import Terminal
from ..environments import doctor
from ..project import Project
from .commands import SET_UP, Commands


def register(commands: Commands) -> None:
    commands.add(
        "doctor",
        SET_UP,
        "Check this machine.",
        ("python", "offline"),
        "0: it can measure. 1: it cannot. 2: an error.",
    ).set_defaults(run=_doctor)
    clean = commands.add("clean", SET_UP, "Empty the cache, except what is in use. Results stay.")
    clean.add_argument("--keep", default="0", metavar="SIZE", help="keep this much, e.g. 5GB")
    clean.set_defaults(run=_clean)


def _findings(project: Project) -> Iterator[doctor.Finding]:
    environment = project.environment
    try:
        runtime = environment.runtime_if_installed
    except BenchError as error:
        yield doctor.Finding("python", str(error), fatal=True)
    else:
        yield from doctor.examine(runtime)


def _doctor(args: argparse.Namespace) -> int:
    fatal = False
    for finding in _findings(Project.open(args.settings)):
        Terminal().say(f"{finding.level:8}{finding.topic:10}{finding.text}")
        if finding.remedy:
            Terminal().say(" " * 18 + finding.remedy)
        fatal |= finding.fatal
    return int(fatal)


def _clean(args: argparse.Namespace) -> int:
    freed, left = usage.trim(settings.size(args.keep, "--keep"))
    Terminal().say(f"Freed {freed / 1e9:.2f} GB. {left / 1e9:.2f} GB are left in {paths.cache()}")
    return 0
