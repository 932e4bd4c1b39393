"""The search on made-up ranges, and the command on real commits."""

import math
import random

import pytest
from conftest import on_head

from torchrl_bench.bisect import search

PATH = [str(number) for number in range(33)]


def found(steps, unbuildable=(), seed=0):
    chance, asked = random.Random(seed), []

    def level(commit):
        asked.append(commit)
        true = sum(math.log(size) for at, size in steps.items() if int(commit) >= at)
        return None if int(commit) in unbuildable else true + chance.gauss(0, 0.005)

    candidates = search.candidates(PATH, level("32"), level, 1.05)
    assert len(asked) == len(set(asked))
    return [(int(c.commit), c.untestable) for c in candidates], len(asked)


@pytest.mark.parametrize("at", range(1, 33))
def test_a_step_is_found_wherever_it_is(at):
    assert found({at: 1.1}, seed=at) == ([(at, ())], 6)


def test_several_steps_are_all_found():
    assert found({3: 1.3, 17: 1.25, 30: 0.9})[0] == [(3, ()), (17, ()), (30, ())]


def test_unbuildable_commits_are_stepped_over_and_named_where_they_matter():
    assert found({20: 1.1}, unbuildable={16, 19})[0] == [(20, ("19",))]


def test_a_slow_creep_names_nobody():
    assert found(dict.fromkeys(range(1, 33), 1.003))[0] == []


def test_the_command_names_the_commit_and_nobody_on_a_flat_range(project, checkout):
    on_head(project, "def time_it(): _utils.work()")
    commits = []
    for subject, source in (
        ("Fast", "def work(): __import__('time').sleep(0.01)"),
        ("Nothing", "X = 1"),
        ("Breaks the import", "raise ImportError('on purpose')"),
        ("Slows it", None),
    ):
        if source:
            checkout.append("torchrl/_utils.py", f"\n{source}\n")
        else:
            checkout.git("checkout", commits[1], "--", "torchrl")
            checkout.append("torchrl/_utils.py", "def work(): __import__('time').sleep(0.03)\n")
        commits.append(checkout.save(subject))

    def bisect(good, bad, expect):
        options = ("-b", "^extra", "--factor", "1.5", "--repo", checkout.path)
        return project.bench("bisect", commits[good], commits[bad], *options, expect=expect)

    output = bisect(0, 3, expect=0)
    assert output.splitlines()[-1].endswith(commits[3])
    assert "Slows it" in output and "work at torchrl/_utils.py" in output
    assert f"or {commits[2][:8]} Breaks the import" in output
    flat = bisect(0, 1, expect=1)
    assert "is flat" in flat and not any(commit[:8] in flat.splitlines()[-1] for commit in commits)
    assert "older commit first" in bisect(1, 0, expect=2)
