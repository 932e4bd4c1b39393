"""Which changes of the history count as steps, by torchrl-bench.toml and asv.conf.json."""

import functools
import re
from typing import Any

from ..base.errors import BenchError
from ..history.steps import Policy
from ..repo.git import Repository
from ..stats.decision import DEFAULT_FACTOR
from ..suite.catalog import Case
from ..suite.thresholds import Thresholds


def of_config(conf: Any, repo: Repository, main: str, known: Thresholds) -> Policy:
    """The policy from `known` first, and then from the config's two `regressions_` settings."""
    # asv allows a threshold of 0, and the rule needs a factor above 1.
    factors = {
        re.compile(k): 1 + max(float(v), 1e-9) for k, v in conf.regressions_thresholds.items()
    }
    starts = {re.compile(k): v for k, v in conf.regressions_first_commits.items()}
    for rule in *factors, *starts:
        branch = re.search(r"@([\w./-]+)\$?$", rule.pattern)
        if branch and not re.match(branch[1], main):
            raise BenchError(
                f"In asv.conf.json, the rule {rule.pattern!r} names another branch than {main}. "
                f"Rules for regressions hold on all branches, so leave out {branch[0]!r}."
            )
    ancestors = functools.cache(lambda name: set(repo.git("rev-list", repo.commit(name)).split()))

    def matching(rules: dict[re.Pattern[str], Any], case: Case) -> list[Any]:
        return [value for pattern, value in rules.items() if pattern.match(f"{case.name}@{main}")]

    def accepted(case: Case, before: str, after: str, ratio: float) -> str | None:
        # A dependency's step is accepted by naming the commit of TorchRL that it was seen on.
        before = (before == after and repo.object_id(f"{after}^")) or before
        if reason := known.accepted(case, before, after, ratio):
            return reason
        if any(start is None or after in ancestors(start) for start in matching(starts, case)):
            return "Left out by regressions_first_commits in asv.conf.json."
        return None

    def factor(case: Case) -> float:
        return known.applied(case).factor(max(matching(factors, case), default=DEFAULT_FACTOR))

    return Policy(factor, accepted)
