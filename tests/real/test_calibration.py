"""The calibration's commits, and a run of it."""

import ast
import json
import time

import pytest

from torchrl_bench.base import paths
from torchrl_bench.calibration import cases, plants
from torchrl_bench.calibration.commits import ScratchRepo
from torchrl_bench.suite import catalog


@pytest.fixture(scope="module")
def workshop(release_repo, tmp_path_factory):
    return ScratchRepo.create(tmp_path_factory.mktemp("w") / "rl", release_repo, "v0.15.0")


@pytest.mark.parametrize("target", cases.TARGETS, ids=lambda target: target.function)
def test_a_plant_changes_one_file_and_leaves_valid_python(workshop, target):
    no_op, planted = workshop.no_op(0), workshop.slowdown(target.function, 1.1, 0)
    assert workshop.repo.git("diff", "--name-only", workshop.base, no_op).startswith("torchrl/")
    (file,) = workshop.repo.git("diff", "--name-only", no_op, planted).split()
    assert ast.parse(workshop.repo.read(planted, file))


def test_a_plant_adds_its_share_and_keeps_the_result(workshop, monkeypatch):
    planted = workshop.slowdown("td1_return_estimate", 1.1, 0)
    module = ast.parse(workshop.repo.read(planted, "torchrl/objectives/value/functional.py"))
    function = next(n for n in module.body if getattr(n, "name", "") == "td1_return_estimate")
    function.decorator_list, function.returns = [], None
    function.args = ast.parse("def f(): pass").body[0].args
    function.body[-1].body = ast.parse("return 'result'").body
    readings = iter([0, *range(1000, 2000)])
    monkeypatch.setattr(time, "thread_time", lambda: next(readings))
    scope = {}
    exec(ast.unparse(function), scope)
    assert scope["td1_return_estimate"]() == "result"
    assert next(readings) == pytest.approx(1100, abs=2)


@pytest.mark.full
def test_calibrate_runs_both_tools_and_resumes(project):
    arguments = ("calibrate", "--only", "planted-10", "--runs", "1", "--log", "runs.jsonl")
    first = project.bench(*arguments)
    log = (project.root / "runs.jsonl").read_text()
    assert [json.loads(line)["tool"] for line in log.splitlines()] == ["gate", "stock"]
    again = project.bench(*arguments)
    assert "10% slowdown caught" in again and first.endswith(again)
    assert (project.root / "runs.jsonl").read_text() == log


@pytest.mark.parametrize("fault", ["garbage", "constructor"])
def test_a_fault_is_planted_in_each_family(workshop, fault):
    plant = plants.FAULTS[fault]
    functions = [t.constructor if plant.in_constructor else t.function for t in cases.FAULT_TARGETS]
    no_op, planted = workshop.no_op(0), workshop.plant(functions, plant.code, 0)
    files = workshop.repo.git("diff", "--name-only", no_op, planted).split()
    assert len(files) == 4 and all(ast.parse(workshop.repo.read(planted, file)) for file in files)
    names = [target.case for target in cases.FAULT_TARGETS]
    assert len(cases.on_device(names, "cuda", catalog.load(paths.SUITE))) == 4
