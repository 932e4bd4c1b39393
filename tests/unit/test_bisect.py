"""The search, on made-up ranges."""

import math
import random

import pytest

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
