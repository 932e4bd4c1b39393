"""The answer for two commits that give the same build."""

import time
from collections.abc import Sequence

from ..base.errors import BuildError
from ..environments import declared
from ..measure import engine
from ..measure.verdicts.tally import CaseResult
from ..repo.git import Repository
from ..stats.decision import Verdict
from ..suite import selection
from ..suite.catalog import Case
from . import shards
from .outcome import Outcome
from .repository_tests import run as tests
from .request import Request


def outcome(repo: Repository, cases: Sequence[Case], request: Request) -> Outcome | None:
    """A pass if git alone shows that both commits give the same build, else None.

    It installs nothing.
    """
    if any(request.variants):
        return None
    started = time.monotonic()
    base, head = request.commits(repo)
    inputs = _build_inputs(repo, base.hash)
    if not inputs or inputs != _build_inputs(repo, head.hash):
        return None
    if request.tests and tests.adds_benchmarks(repo, base.hash, head.hash):
        return None
    cases, shard = engine.reported(cases), request.shard
    for text in request.accept:
        selection.matching(cases, text)
    if shard:
        shard, cases = shards.part(repo, [], request, shard, cases, base, head)
    return Outcome(
        request.factor,
        strict=request.strict,
        base=base,
        head=head,
        shard=shard,
        identical=True,
        results=tuple(CaseResult(case, Verdict.SAME) for case in cases),
        notes=request.left_out_edits(repo, base, head),
        seconds=time.monotonic() - started,
    )


def _build_inputs(repo: Repository, commit: str) -> tuple[object, ...] | None:
    """What a build is made from, or None if the commit cannot be built."""
    package, setup = (repo.object_id(f"{commit}:{name}") for name in ("torchrl", "setup.py"))
    try:
        facts = declared.read(repo, commit)
    except BuildError:
        return None
    return (package, setup, facts.requirements, facts.tensordict) if package else None
