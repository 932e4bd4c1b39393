"""`torchrl-bench prepare`."""

import argparse
from dataclasses import replace

from ..base import paths
from ..base.errors import ERROR, BenchError
from ..base.progress import Terminal
from ..environments import prepare
from ..project import Project
from ..project.matrix import Managed
from .commands import SET_UP, Commands


def register(commands: Commands) -> None:
    parser = commands.add(
        "prepare",
        SET_UP,
        "Fill a folder for a machine without a network.",
        ("repo",),
        "0: done. 2: some commits will not install, or an error.",
    )
    option = parser.add_argument
    option("ranges", metavar="RANGE", nargs="+", help="A..B (A is included), 'A^!', ALL or TAGS")
    option("folder", metavar="DIR", help="a new folder, or one that was prepared before")
    option("--without-torch", action="store_true", help="the other machine will use --python")
    parser.set_defaults(run=_prepare)


def _commits(project: Project, text: str) -> list[str]:
    """The range's commits and the one before it, which a gate or a bisection starts from."""
    repo = project.history.repository
    ranges = (
        project.branches if text == "ALL" else ["--no-walk", "--tags"] if text == "TAGS" else [text]
    )
    if not repo.first_parents(*ranges):
        raise BenchError(f"{text} holds no commit. The older end comes first: v0.14.0..v0.15.0.")
    listed = repo.first_parents(*["--boundary"] * (text != "TAGS"), *ranges)
    # The named ends too: A may lie on another branch than B.
    ends = [
        repo.commit(end) for end in text.replace("...", "..").split("..") if end and ".." in text
    ]
    return [*(commit.lstrip("-") for commit in listed), *ends]


def _prepare(args: argparse.Namespace) -> int:
    folder = paths.from_user(args.folder)
    prepare.check_own(folder)
    # --offline and --python describe the other machine.
    project = Project.open(replace(args.settings, offline=None, python=None))
    commits = dict.fromkeys(commit for text in args.ranges for commit in _commits(project, text))
    environment = project.environment
    assert isinstance(environment, Managed)
    recipe = None if args.without_torch or args.settings.python else environment.recipe
    problems = prepare.fill(folder, project.history, commits, recipe, environment.own_tensordict)
    size = sum(file.stat().st_size for file in folder.rglob("*")) / 1e6
    Terminal().say(f"{folder} holds {size:.0f} MB for {len(commits)} commits.")
    Terminal().say("On the other machine, add --offline DIR" + " --python PATH" * (not recipe))
    if problems:
        Terminal().say("Some of them will not install:", *problems)
    return ERROR if problems else 0
