"""A workbench whose two sides have environments of their own."""

import copy
from dataclasses import replace

from ..base.errors import BenchError
from ..base.settings import Settings
from ..environments.builds import Builder
from ..environments.variant import Variant
from ..measure.workbench import Workbench
from .project import Project


def workbench(project: Project, base: Variant, head: Variant, *commits: str | None) -> Workbench:
    """As `Project.workbench`, with each variant applied to the project's environment."""
    if not (base or head):
        return project.workbench(*commits)
    for name in filter(None, commits):
        project.history.repository.commit(name)
    # Both sides are checked before either is installed, which can take minutes.
    projects = _varied(project, base, "base"), _varied(project, head, "head")
    before = _installed(projects[0], base, "Base")
    after, variables = _installed(projects[1], head, "Head"), projects[1].environment.variables
    suite = projects[1].suite_in(after)
    return Workbench(after, suite, variables, project.settings.jobs, base_builder=before)


def applied(settings: Settings, variant: Variant, side: str) -> Settings:
    if variant.python:
        # The settings that choose a torch are then for the other side.
        settings = replace(settings, python=variant.python, torch=None, torch_index=None)
    if variant.torch and settings.python:
        prefix = f"--{side}-" if side else "--"
        raise BenchError(
            f"{prefix}with cannot replace the torch of {settings.python}. Name an environment "
            f"that has torch{variant.torch} with {prefix}python, or let torchrl-bench install "
            "it: leave out that Python."
        )
    return replace(
        settings,
        torch=variant.torch or settings.torch,
        tensordict=variant.tensordict or settings.tensordict,
        packages=variant.others,
    )


def _varied(project: Project, variant: Variant, side: str) -> Project:
    varied, settings = copy.copy(project), applied(project.settings, variant, side)
    varied.environment = Project(settings, copy.deepcopy(project.conf)).environment
    return varied


def _installed(project: Project, variant: Variant, side: str) -> Builder:
    try:
        return project.environment.builder(project.history.repository)
    except BenchError as error:
        asked = f" with {', '.join(variant.requirements)}" * bool(variant.requirements)
        raise BenchError(f"{side}'s environment cannot be set up{asked}. {error}") from None
