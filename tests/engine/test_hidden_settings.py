"""A setting behind a random chain of holders reaches every case that reads it."""

import random

import chains
import edit_trials
import pytest
from holders import Kind

from torchrl_bench.base import settings
from torchrl_bench.project import Project


@pytest.fixture
def start(on_toy, tmp_path):
    bench = Project.open(settings.current()).workbench()
    release = bench.builder.build(bench.repo.commit("v0.15.0"))
    return lambda drawn: edit_trials.start(
        edit_trials.on_toy(bench, release, drawn, tmp_path), tmp_path
    )


def described(names, drawn):
    return {name: str(drawn[int(name.rpartition("_")[2])]) for name in names}


def test_plain_holders_reach_their_readers_and_no_bystander(start):
    drawn = chains.draw(random.Random(0), Kind.PLAIN, range(30))
    with start(drawn) as trials:
        outcome = trials.edit(drawn[:24])
    assert not described(outcome.needless, drawn)
    assert not described(outcome.missed, drawn)


@pytest.mark.parametrize("kind", [Kind.OPAQUE, Kind.WIDE])
def test_other_holders_reach_their_readers(start, kind):
    drawn = chains.draw(random.Random(0), kind, range(8))
    with start(drawn) as trials:
        # Each alone, since one edit that reaches every case would hide the others.
        outcomes = {str(chain): trials.edit([chain]) for chain in drawn}
    assert not [chain for chain, outcome in outcomes.items() if outcome.missed]
    assert any(len(outcome.reached) < outcome.cases for outcome in outcomes.values())
