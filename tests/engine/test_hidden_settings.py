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
    assert not described(outcome.missed, drawn)
    assert not described(outcome.needless, drawn)


def test_holders_whose_state_is_out_of_sight_reach_their_readers(start):
    drawn = chains.draw(random.Random(0), Kind.OPAQUE, range(30))
    with start(drawn) as trials:
        outcome = trials.edit(drawn)
    assert not described(outcome.missed, drawn)
    assert len(outcome.reached) < outcome.cases, "one edit that reaches all would hide the others"


def test_files_and_the_state_of_libraries_reach_their_readers(start):
    drawn = chains.draw(random.Random(0), Kind.WIDE, range(5))
    with start(drawn) as trials:
        assert not [str(chain) for chain in drawn if trials.edit([chain]).missed]
