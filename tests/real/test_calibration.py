"""The calibration's commits, and a run of it."""

import json

import pytest

from torchrl_bench.calibration import plants
from torchrl_bench.calibration.commits import ScratchRepo


def test_the_release_has_each_target_and_a_plant_changes_its_file_alone(release_repo, tmp_path):
    scratch = ScratchRepo.create(tmp_path / "rl", release_repo, "v0.15.0")
    for name in plants.FAULT_TARGETS:
        assert scratch.named(f"{name.partition('.')[0]}.__init__")
        head = scratch.slowdown(name, 1.1)
        (file,) = scratch.repo.git("diff", "--name-only", scratch.base, head).split()
        assert compile(scratch.repo.read(head, file), file, "exec")


@pytest.mark.full
def test_calibrate_runs_both_tools_and_resumes(project):
    arguments = ("calibrate", "--only", "slowdown", "--runs", "1", "--log", "runs.jsonl")
    first = project.bench(*arguments)
    log = (project.root / "runs.jsonl").read_text()
    records = [json.loads(line) for line in log.splitlines()]
    assert [(r["tool"], "error" in r) for r in records] == [("gate", False), ("stock", False)]
    again = project.bench(*arguments)
    assert "slowdowns that are caught" in again and first.endswith(again)
    assert (project.root / "runs.jsonl").read_text() == log
